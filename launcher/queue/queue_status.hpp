#pragma once

#include "base/text.hpp"

namespace rankbind {

enum class StatusFormat { table, json, csv };
inline Words choices(StatusFormat /*tag*/) { return {"table", "json", "csv"}; }

/// Each job's last attempt, from all of a journal's files. Throws InputError if there are none.
std::string queue_status(const std::string& journal, StatusFormat format);

}  // namespace rankbind
