"""A fixed number of places for tracks, for formats that have slots where a line has a list."""

from collections.abc import Sequence

SEATS = 4


def reseat(seated: Sequence[int | None], ids: Sequence[int]) -> list[int | None]:
    """The id in each seat now. A track keeps its seat, and a new one takes the first free."""
    newcomers = (id_ for id_ in dict.fromkeys(ids) if id_ not in seated)
    return [id_ if id_ in ids else next(newcomers, None) for id_ in seated]
