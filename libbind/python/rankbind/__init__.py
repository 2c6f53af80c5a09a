"""Bind this process to its GPU's nearest cores, memory and NICs, and prove it."""

from rankbind._binding import (
    BindingValidation,
    BindingWarning,
    ExpectedBinding,
    RankShare,
    ResourceBinding,
    bind,
    bind_rank,
    check_binding,
    get_expected_binding,
    validate_binding,
)
from rankbind._core import __version__
from rankbind._options import PlacementOptions
from rankbind._planning import Gpu, Nic, NumaNode, Plan, Topology, discover, plan

__all__ = [
    "BindingValidation",
    "BindingWarning",
    "ExpectedBinding",
    "Gpu",
    "Nic",
    "NumaNode",
    "PlacementOptions",
    "Plan",
    "RankShare",
    "ResourceBinding",
    "Topology",
    "__version__",
    "bind",
    "bind_rank",
    "check_binding",
    "discover",
    "get_expected_binding",
    "plan",
    "validate_binding",
]
