"""Tracks that live on other sources' bearings, where those cross each other or an echo."""

from hearwhere.edge.conventions import Record, Records
from hearwhere.edge.fusion.grouping import MAX_SUBARRAYS
from hearwhere.edge.jit import kernel
from hearwhere.edge.tracking.track import gap, is_active, witnesses

_SHARED = 0.1  # in a subarray's coordinates, about radians
_LATELY_STEPS = 12
_PATIENCE_STEPS, _FORGIVEN = 8, 0.3


@kernel
def is_phantom(track: Record, tracks: Records, step: int) -> bool:
    """Call once a step. Someone may pass through another's bearing, so the doubt must last."""
    suspect = is_active(track, step) and _borrows(track, tracks, max(step - _LATELY_STEPS, 0))
    track.doubt = track.doubt + 1 if suspect else max(track.doubt - _FORGIVEN, 0.0)
    return bool(track.doubt > _PATIENCE_STEPS)


@kernel
def _borrows(track: Record, tracks: Records, since: int) -> bool:
    """Whether it has no bearing of its own, or shares one with a track that more arrays hear."""
    own = 0  # this and `shared` are sets of subarrays, as bits
    for subarray in range(MAX_SUBARRAYS):
        own |= (track.heard_by[subarray] >= since) << subarray
    for other in tracks:
        if other.serial != track.serial and other.id:
            shared, apart = 0, False
            for subarray in range(MAX_SUBARRAYS):
                distance = gap(track, other, subarray)
                shared |= (distance < _SHARED) << subarray
                apart |= distance >= _SHARED
            if shared and apart:  # sharing all of them is being in one place
                if witnesses(other, since) > witnesses(track, since):
                    return True
                own &= ~shared
    return own == 0
