"""Lines with known contents, for what reads them."""

import json

STEP_S = 0.064
HEALTH = {
    "overruns": 0,
    "dropped_s": 0.0,
    "lost_devices": [],
    "bad_channels": [],
    "failing_outputs": [],
    "lag_s": None,
}


def source(id_=1, azimuth_deg=30.0, position=None, **fields):
    return {
        "id": id_,
        "active": True,
        "confidence": 0.9,
        "azimuth_deg": azimuth_deg,
        "azimuth_std_deg": 1.5,
        "mirror_deg": None,
        "elevation_deg": None,
        "position": position,
        "covariance": position and [[0.04, 0.01], [0.01, 0.02]],
        "bearings": {"front": azimuth_deg},
    } | fields


def line(step, *sources, **fields):
    """As release 0.1.0 wrote it, unless `fields` add to that."""
    return {"t": round(step * STEP_S, 3), "sources": list(sources), **fields, "version": 1}


def clip(file, *sources):
    return {"file": file, "sources": list(sources), "version": 1}


def as_text(lines):
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


def save_log(folder, lines, name="log.jsonl"):
    (folder / name).write_text(as_text(lines))
    return folder / name
