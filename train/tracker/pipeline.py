"""From scenes to stored tracker parameters."""

import logging
from dataclasses import replace
from pathlib import Path

import orjson

from hearwhere.edge.atomic import write_atomically
from hearwhere.edge.errors import InputError
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.error_model import ERRORS_VERSION, SHIPPED_TRACKER
from hearwhere.edge.methods.registry import load_method
from hearwhere.edge.output_files import vacated
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.tracking.parameters import PARAMETERS
from hearwhere.train.evaluation.groups import GROUPS
from hearwhere.train.evaluation.people import BOARDS
from hearwhere.train.evaluation.suite import Material, write_family
from hearwhere.train.export import store_errors
from hearwhere.train.tracker.examples import set_examples
from hearwhere.train.tracker.fit import Values, fit_parameters, total_cost

_log = logging.getLogger(__name__)

_GROUPS = ("people", "noise", "lively", "hand-built")


def fit_tracker(
    material: Material, only: str, name: str, model: Path | None, work: Path, trials: int
) -> str:
    """Fit from the method's present parameters, and store the result; a table of it in Markdown."""
    any_rig = build_rig(BOARDS["line"].tables)
    errors = load_method(name, any_rig, Options(model, "onnxruntime")).errors
    # Carrying tracks along with a moving rig needs their positions, which a replay does not make.
    families = [
        family
        for group in _GROUPS
        for family in GROUPS[group](material)
        if only in family.name and not family.name.startswith("drive")
    ]
    if not families:
        raise InputError(f"No set of scenes has {only!r} in its name. Loosen --only.")
    # A family's other sets are the same audio with one clock, which the filter does not use.
    labelled = [write_family(family, material, work / "suite")[0] for family in families]
    sets = [set_examples(own, name, model) for own in labelled]
    path = vacated(work / SHIPPED_TRACKER.name)
    best: dict[str, float] = {}

    def keep(values: Values) -> None:
        best.update(values)
        stored = {"version": ERRORS_VERSION, "tracker": best}
        write_atomically(path, orjson.dumps(stored, option=orjson.OPT_INDENT_2) + b"\n")

    start = errors.tracker_parameters()
    fit_parameters(sets, start, trials, material.seed, keep)
    if model is not None:
        store_errors(model, replace(errors, tracker=best))
    _log.info("Wrote %s", model or path)
    rows = [(p.name, p.unit, start[p.name], best[p.name]) for p in PARAMETERS]
    before, after = (round(total_cost(sets, own), 4) for own in (start, best))
    rows.append(("cost", "", before, after))
    lines = [("parameter", "unit", "before", "after"), ("---",) * 4, *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
