"""TensorRT engines on disk, since building one takes seconds to minutes."""

import logging
from collections.abc import Callable
from typing import Any

from hearwhere.edge.inference.disk_cache import CacheEntry
from hearwhere.edge.inference.model_file import ModelFile
from hearwhere.edge.machine import jetson_release

_log = logging.getLogger(__name__)

_VERSION = 1  # raise it when build options change


def cached_engine(
    model: ModelFile, platform: str, build: Callable[[], bytes], load: Callable[[bytes], Any]
) -> Any:
    """What `load` makes of the engine for this model, TensorRT and GPU, or None if it refuses."""
    machine = f"{platform}\n{jetson_release()}\n".encode()
    entry = CacheEntry("engine", _VERSION, machine, model.content)
    try:
        plan = entry.read()
    except OSError:
        reason = "none is cached for this model, TensorRT and GPU"
    except ValueError:  # TensorRT may crash on a damaged plan
        reason = "the cached one is damaged"
    else:
        if (engine := load(plan)) is not None:
            return engine
        reason = "TensorRT refuses the cached one"
    _log.info("Building an engine for %s, which can take minutes: %s.", model.path.name, reason)
    plan = build()
    engine = load(plan)
    if engine is not None:
        _store(entry, plan)
    return engine


def _store(entry: CacheEntry, plan: bytes) -> None:
    try:
        entry.write(plan)
    except OSError as error:
        _log.warning(
            "Cannot keep the engine in %s: %s. The next start will build it again. "
            "Set XDG_CACHE_HOME to a folder that can be written.",
            entry.path.parent,
            error.strerror,
        )
