#pragma once

#include "base/choices.hpp"
#include "rankbind/plan.hpp"

// The words for each placement choice, as options, JSON and Python spell them.
namespace rankbind {

inline Words choices(Mapping /*tag*/) { return {"cyclic", "block"}; }
inline Words choices(Visibility /*tag*/) { return {"own", "rotate", "all", "keep"}; }
inline Words choices(MaskForm /*tag*/) { return {"index", "uuid"}; }
inline Words choices(CoreMode /*tag*/) { return {"split", "per-gpu", "shared", "socket"}; }
inline Words choices(OpenMpPlaces /*tag*/) { return {"none", "cores", "threads"}; }
inline Words choices(SpareCores::Domain /*tag*/) { return {"l3", "numa", "socket", "node"}; }
inline Words choices(MemoryPolicy /*tag*/) { return {"preferred", "strict", "interleave"}; }

}  // namespace rankbind
