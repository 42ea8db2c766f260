"""TensorRT engines on disk, since building one takes seconds to minutes."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from hearwhere.edge.atomic import write_atomically
from hearwhere.edge.inference.model_file import ModelFile
from hearwhere.edge.machine import jetson_release, user_folder

_log = logging.getLogger(__name__)

# A file is this line, the engine's SHA-256, then the engine. Raise it when build options change.
_VERSION_LINE = b"hearwhere engine 1\n"
_HEADER_BYTES = len(_VERSION_LINE) + hashlib.sha256().digest_size
_KEPT = 16


def cached_engine(
    model: ModelFile, platform: str, build: Callable[[], bytes], load: Callable[[bytes], Any]
) -> Any:
    """What `load` makes of the engine for this model, TensorRT and GPU, or None if it refuses."""
    key = hashlib.sha256(_VERSION_LINE + f"{platform}\n{jetson_release()}\n".encode())
    key.update(model.content)
    path = user_folder("XDG_CACHE_HOME", "~/.cache") / "engines" / f"{key.hexdigest()[:32]}.engine"
    try:
        stored = path.read_bytes()
    except OSError:
        reason = "none is cached for this model, TensorRT and GPU"
    else:
        plan = stored[_HEADER_BYTES:]
        if stored[:_HEADER_BYTES] != _header(plan):  # TensorRT may crash on a damaged plan
            reason = "the cached one is damaged"
        elif (engine := load(plan)) is None:
            reason = "TensorRT refuses the cached one"
        else:
            with suppress(OSError):
                os.utime(path)
            return engine
    _log.info("Building an engine for %s, which can take minutes: %s.", model.path.name, reason)
    plan = build()
    engine = load(plan)
    if engine is not None:
        _store(path, plan)
    return engine


def _header(plan: bytes) -> bytes:
    return _VERSION_LINE + hashlib.sha256(plan).digest()


def _store(path: Path, plan: bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, _header(plan) + plan)
    except OSError as error:
        _log.warning(
            "Cannot keep the engine in %s: %s. The next start will build it again. "
            "Set XDG_CACHE_HOME to a folder that can be written.",
            path.parent,
            error.strerror,
        )
    with suppress(OSError):  # another process may be tidying too
        # A clock with no battery starts anew at each boot, so the new one may look the oldest.
        others = set(path.parent.glob("*.engine*")) - {path}
        for unused in sorted(others, key=lambda file: -file.stat().st_mtime)[_KEPT - 1 :]:
            unused.unlink()
