"""Who has the floor: the one voice that a robot should attend to."""

from hearwhere.edge.fusion.sources import Source

_TAKES_FLOOR, _KEEPS_FLOOR = 0.6, 0.4  # of `speech`; the margin keeps a doubtful voice steady
# Someone who is talked over is heard less often, so a longer silence is needed to pass them over.
_PAUSE_S, _PAUSE_WHEN_TALKED_OVER_S = 0.55, 1.5


class Floor:
    """The floor stays with a voice, also in silence, until another speaks during its pause."""

    def __init__(self) -> None:
        self._holder: int | None = None
        self._began: dict[int, float] = {}  # by id, when each active voice began its turn

    def speaker(self, sources: list[Source], t: float) -> int | None:
        """The id of whoever has the floor after a step's sources."""
        before, self._began, holder, going_on = self._began, {}, None, False
        for source in sources:
            speech = source.speech or 0.0  # what cannot be told may be any sound
            if source.id == self._holder and speech >= _KEEPS_FLOOR:
                holder = source
            elif source.active and speech >= _TAKES_FLOOR:
                self._began[source.id] = before.get(source.id, t)
                # One step of sound may be a click or an echo.
                going_on |= source.id in before and source.silent_s == 0
        if holder is None:
            self._holder = None
        if self._began and (holder is None or (going_on and self._has_paused(holder, t))):
            self._holder = min(self._began, key=self._began.__getitem__)
        return self._holder

    def _has_paused(self, holder: Source, t: float) -> bool:
        talked_over = min(self._began.values()) < t - holder.silent_s
        return holder.silent_s >= (_PAUSE_WHEN_TALKED_OVER_S if talked_over else _PAUSE_S)
