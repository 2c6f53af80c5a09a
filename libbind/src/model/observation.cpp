#include "model/observation.hpp"

namespace rankbind {

std::string NumaPolicy::str() const {
  switch (mode) {
    case Mode::local: return nodes.empty() ? "no policy" : "first touch on " + nodes.str();
    case Mode::preferred: return "preferred " + nodes.str();
    case Mode::strict: return "strict " + nodes.str();
    case Mode::interleave: return "interleave " + nodes.str();
    default: return "another policy on " + nodes.str();
  }
}

NumaPolicy policy_of(const RankPlan& rank) {
  switch (rank.memory) {
    case MemoryPolicy::strict: return {NumaPolicy::Mode::strict, rank.numa_nodes};
    case MemoryPolicy::interleave: return {NumaPolicy::Mode::interleave, rank.numa_nodes};
    default: return {NumaPolicy::Mode::preferred, rank.numa_nodes};
  }
}

}  // namespace rankbind
