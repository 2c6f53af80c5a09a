"""The placement options as keywords."""

from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict

MemoryPolicy = Literal["preferred", "strict", "interleave"]


class PlacementOptions(TypedDict, total=False):
    """Each is the command line's option of that name. None is its default."""

    gpus: int | str | Iterable[int | str] | None
    gpus_per_rank: int | None
    tiles: bool | None
    map: Literal["cyclic", "block"] | None
    visible: Literal["own", "rotate", "all", "keep"] | None
    mask_form: Literal["index", "uuid"] | None
    bind_to: str | Iterable[str] | None
    cores: Literal["split", "per-gpu", "shared", "socket"] | None
    cores_per_rank: int | None
    no_smt: bool | None
    cpus: int | str | Iterable[int] | None
    threads: int | Literal["keep", "auto"] | None
    spare_cores: str | None
    omp_places: Literal["cores", "threads", "none"] | None
    nics: str | Iterable[str] | None
    libfabric: bool | None


def _as_text(value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(str, value))
    return str(value)


def as_command_line(options: Mapping[str, object]) -> dict[str, str]:
    """The options' names and values as the command line has them, which is where they are read."""
    given = {name: value for name, value in options.items() if value is not None}
    return {name.replace("_", "-"): _as_text(value) for name, value in given.items()}
