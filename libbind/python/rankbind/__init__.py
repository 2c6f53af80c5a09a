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

__all__ = [
    "BindingValidation",
    "BindingWarning",
    "ExpectedBinding",
    "RankShare",
    "ResourceBinding",
    "__version__",
    "bind",
    "bind_rank",
    "check_binding",
    "get_expected_binding",
    "validate_binding",
]
