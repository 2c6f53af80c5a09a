"""Binds a multiprocessing child before it imports anything of the user's.

A spawned child imports the parent's main module before it looks at its target. All that it reads
earlier is one pickle, which holds its name. So the name carries the binding.
"""

import operator
import site
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rankbind import _core
from rankbind._binding import mirror_environment


def bind_to_plan(plan: str) -> None:
    mirror_environment(_core.bind_to_plan(plan))


class _Call:
    """Calls a function when it is unpickled."""

    def __init__(self, function: Callable[[str], object], argument: str) -> None:
        self._call = function, (argument,)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class BindingName(str):
    """Binds the process that unpickles it, and arrives there as a plain string."""

    plan: str

    def __reduce__(self) -> tuple[Any, ...]:
        # The parent's sys.path has not arrived yet either.
        find_us = _Call(site.addsitedir, str(Path(__file__).parents[1]))
        return operator.itemgetter(-1), ([find_us, _Call(bind_to_plan, self.plan), str(self)],)
