#include "process/observe.hpp"

namespace rankbind {

Observation observe() {
  Observation seen{kernel::affinity(), kernel::memory_policy(), true, true, current_environment()};
  if (seen.policy && seen.policy->mode == kernel::PolicyMode::local) {
    const NodeSet nodes = kernel::allowed_nodes();
    seen.can_set_policy = kernel::supports({kernel::PolicyMode::preferred, {nodes.first()}});
    seen.can_prefer_several = kernel::supports({kernel::PolicyMode::preferred, nodes});
  }
  return seen;
}

}  // namespace rankbind
