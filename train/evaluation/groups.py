"""The suite's groups of scenes, by name."""

from collections.abc import Callable, Iterable
from pathlib import Path

from hearwhere.train.evaluation.hand_built import hand_built_families
from hearwhere.train.evaluation.labels import LabelledSet
from hearwhere.train.evaluation.lively import lively_families
from hearwhere.train.evaluation.measured import measured_families
from hearwhere.train.evaluation.paper_room import paper_room_families
from hearwhere.train.evaluation.people import noise_families, people_families
from hearwhere.train.evaluation.robots import robot_families
from hearwhere.train.evaluation.suite import Family, Material, write_family
from hearwhere.train.evaluation.voices import voice_families

GROUPS: dict[str, Callable[[Material], list[Family]]] = {
    "paper-room": paper_room_families,
    "people": people_families,
    "noise": noise_families,
    "robots": robot_families,
    "lively": lively_families,
    "hand-built": hand_built_families,
    "voices": voice_families,
    "measured": measured_families,
}


def suite_sets(
    groups: Iterable[str], material: Material, work: Path, only: str = ""
) -> list[LabelledSet]:
    """The sets of some groups whose names hold `only`, simulated unless already in `work`."""
    return [
        labelled
        for group in groups
        for family in GROUPS[group](material)
        if any(only in f"{family.name} {ending}" for ending in family.sets)
        for labelled in write_family(family, material, work / "suite")
        if only in labelled.name
    ]
