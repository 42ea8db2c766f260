"""Tracks that live on other sources' bearings, where those cross each other or an echo."""

from hearwhere.edge.tracking.track import Track

_SHARED = 0.1  # in a listener's coordinates, about radians
_LATELY_STEPS = 12
_PATIENCE_STEPS, _FORGIVEN = 8, 0.3


def is_phantom(track: Track, tracks: list[Track], step: int) -> bool:
    """Call once a step. Someone may pass through another's bearing, so the doubt must last."""
    suspect = track.active(step) and _borrows(track, tracks, step)
    track.doubt = track.doubt + 1 if suspect else max(track.doubt - _FORGIVEN, 0.0)
    return track.doubt > _PATIENCE_STEPS


def _borrows(track: Track, tracks: list[Track], step: int) -> bool:
    """Whether it has no bearing of its own, or shares one with a track that more arrays hear."""
    witnesses = track.heard_since(step - _LATELY_STEPS)
    own = set(witnesses)
    for other in tracks:
        if other is not track and other.id:
            gaps = track.gaps(other)
            shared = {sensor for sensor, gap in gaps.items() if gap < _SHARED}
            if shared and len(shared) < len(gaps):  # sharing all of them is being in one place
                if len(other.heard_since(step - _LATELY_STEPS)) > len(witnesses):
                    return True
                own -= shared
    return not own
