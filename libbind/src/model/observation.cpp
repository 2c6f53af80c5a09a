#include "model/observation.hpp"

#include "plan/rank_environment.hpp"

namespace rankbind {

std::optional<Membership> effective_membership(Environment environment,
                                               const MembershipFinder& find) {
  auto inner = find(environment);
  if (!inner || inner->kind != LauncherKind::rankbind) return inner;
  environment.erase(std::string(plan_variable));
  auto outer = find(environment);
  const bool only_wraps = outer && outer->rank == inner->rank && inner->local_size > 1 &&
                          outer->local_size == inner->local_size;
  return only_wraps ? outer : inner;
}

}  // namespace rankbind
