"""Simulating in parallel into a cache, so that an interrupted run loses almost nothing."""

import hashlib
import shutil
from collections.abc import Callable
from pathlib import Path

import joblib
import numpy as np
from tqdm import tqdm

from hearwhere.edge.atomic import replacing
from hearwhere.edge.errors import InputError


def simulate_shards(
    cache: Path,
    name: str,
    make: Callable[[np.random.Generator], np.ndarray],
    *,
    count: int,
    seed: int,
    depends_on: object,
    bytes_each: int,
    per_shard: int = 25,
) -> list[Path]:
    """Files that hold the rows of `count` calls of `make`, each call with its own generator.

    The result does not depend on the number of workers. Shards are reused while the name, the seed
    and the `repr` of `depends_on` stay the same.
    """
    key = hashlib.sha256(repr((name, seed, depends_on)).encode()).hexdigest()[:12]
    folder = cache / f"{name}-{key}"
    spans = [range(first, min(first + per_shard, count)) for first in range(0, count, per_shard)]
    paths = [folder / f"{span.start:07}-{span.stop:07}.npy" for span in spans]
    missing = [(path, span) for path, span in zip(paths, spans, strict=True) if not path.exists()]
    require_space(folder, bytes_each * sum(len(span) for _, span in missing))
    stream = (seed, *name.encode())
    jobs = (joblib.delayed(_write_shard)(path, make, stream, span) for path, span in missing)
    workers = joblib.Parallel(n_jobs=-1 if len(missing) > 2 else 1, return_as="generator_unordered")
    for _ in tqdm(workers(jobs), desc=name, total=len(missing), disable=not missing, mininterval=2):
        pass
    return paths


def load_shards(paths: list[Path]) -> np.ndarray:
    """All rows, in order."""
    return np.concatenate([np.load(path, mmap_mode="r") for path in paths])


def require_space(folder: Path, needed_bytes: int) -> None:
    """Create `folder`, and refuse if its disk cannot take `needed_bytes` more."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Choose a folder you can write.") from error
    free = shutil.disk_usage(folder).free
    if needed_bytes > free:
        raise InputError(
            f"{folder}: the run needs {needed_bytes / 1e9:.1f} GB, but {free / 1e9:.1f} GB are "
            "free. Free some space, choose another disk, or ask for a smaller run."
        )


def _write_shard(
    path: Path,
    make: Callable[[np.random.Generator], np.ndarray],
    stream: tuple[int, ...],
    span: range,
) -> None:
    rows = np.concatenate([make(np.random.default_rng([index, *stream])) for index in span])
    with replacing(path) as partial:
        np.save(partial, rows)
