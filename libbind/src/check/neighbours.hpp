#pragma once

#include "check/record.hpp"

namespace rankbind {

/// The records of one host, by rank.
using Neighbours = std::vector<Record*>;

std::map<std::string_view, Neighbours> by_host(std::vector<Record>& records);

/// Finds the faults that lie between the processes of one host, and adds each to the record of
/// every process that has a part in it.
void compare_neighbours(const Neighbours& neighbours);

/// Adds a finding to each rank that shares no fabric with most of its job, on whichever node.
void find_split_fabrics(std::vector<Record>& records);

}  // namespace rankbind
