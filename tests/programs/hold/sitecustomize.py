"""Holds a recipe's ranks where they print their result, so that a test can look at them alive."""

import builtins
import os
import time
from pathlib import Path


def hold(*words, _print=builtins.print, **options):
    if not (words and str(words[0]).startswith("rank ")):
        return _print(*words, **options)
    directory = Path(os.environ["HOLD_DIRECTORY"])
    (directory / f"{os.getpid()}.tmp").write_text(words[0])
    (directory / f"{os.getpid()}.tmp").rename(directory / f"{os.getpid()}.rank")
    while not (directory / "go").exists():
        time.sleep(0.2)


builtins.print = hold
