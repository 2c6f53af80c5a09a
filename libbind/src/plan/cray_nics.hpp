#pragma once

#include "plan/shares.hpp"

// Cray MPICH gives each rank one Slingshot NIC, by a policy or by a map of the whole node.
namespace rankbind {

inline constexpr const char* cray_policy_variable = "MPICH_OFI_NIC_POLICY";
inline constexpr const char* cray_map_variable = "MPICH_OFI_NIC_MAPPING";

/// Each NIC's number with its local ranks, as in "0:0-1;1:2-3". Empty unless all have such a NIC.
std::string cray_nic_map(const std::vector<Share>& shares);

/// The same for a rank that knows only its own share. The others are taken to have `gpu_shares` in
/// order, or in reverse if that agrees with its own.
std::string guess_cray_nic_map(const std::vector<Share>& gpu_shares, int ranks, int local_rank,
                               const Share& own);

/// Sets the map, unless a policy is set already. Warns if that policy cannot work for the rank.
void set_cray_nic_variables(RankPlan& rank, const Topology& topology, const std::string& map,
                            const Environment& inherited);

}  // namespace rankbind
