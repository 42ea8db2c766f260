"""The figures of docs/calibrate.md: each calibration on simulated scenes, beside the truth.

python benchmarks/calibration.py --speech SPEECH [--measured MEASURED] [STUDY...]
"""

import argparse
import itertools
import re
import time
from collections import defaultdict
from pathlib import Path

import calibration_scenes as scenes
import numpy as np
import tomli
import tomli_w
from calibration_measured import report_measured

from hearwhere.calibration.board import Known
from hearwhere.calibration.channels import calibrate_channels
from hearwhere.calibration.geometry import calibrate_geometry
from hearwhere.calibration.mount import calibrate_mount
from hearwhere.calibration.outcome import NINETY_FIVE, Unsettled
from hearwhere.calibration.rig_file import calibrated
from hearwhere.calibration.solving.layout import Tape
from hearwhere.calibration.spacing import calibrate_spacing
from hearwhere.calibration.verify import verify_rig
from hearwhere.edge.capture.files import array_blocks
from hearwhere.edge.conventions import RATE_HZ
from hearwhere.edge.locate import Locator
from hearwhere.edge.methods.base import Options
from hearwhere.edge.methods.registry import DEFAULT_METHOD, load_method
from hearwhere.edge.rig.load import build_rig, rotation
from hearwhere.edge.rig.shape import distances
from hearwhere.train.scenes.corpus import speech_corpus

FIGURES = defaultdict(list)  # (case, measure) to one entry for each seed
SHARES = ("refused", "queried", "recovered", "mismatch", "named", "admitted", "in 95%", "within")
TURNS = {
    "turned 10°": ("yaw_deg", 10),
    "turned 30°": ("yaw_deg", 30),
    "pitched 30°": ("pitch_deg", 30),
    "rolled 30°": ("roll_deg", 30),
}
ADMISSIONS = {  # what a match must say that it cannot rule out, and up to what size
    "turned 10°": ("turn", 10),
    "turned 30°": ("turn", 30),
    "pitched 30°": ("tilt", 30),
    "rolled 30°": ("tilt", 30),
    "moved 30 cm": ("shift", 30),
    "70 cm lower": ("height error", 70),
}


def note(case, **figures):
    for measure, figure in figures.items():
        FIGURES[case, measure.replace("_", " ")] += np.ravel(figure).tolist()


def attempt(case, sketch, calibrate, audio, *arguments):
    """The outcome and the tables of the rig file that it writes; None if it refuses."""
    began = time.process_time()
    try:
        outcome = calibrate(build_rig(sketch), audio, *arguments)
    except Unsettled:
        note(case, refused=True)
        return None
    seconds = (time.process_time() - began) * 120 * RATE_HZ / audio.shape[1]
    note(case, refused=False, CPU_s_for_two_minutes=seconds)
    return outcome, tomli.loads(calibrated(tomli_w.dumps(sketch), outcome)[0])


def gaps(case, scene):
    if (
        done := attempt(case, scene.sketch, calibrate_spacing, scene.audio, [0], Known({}))
    ) is None:
        return
    true_mm = distances(build_rig(scene.truth).mics) * 1e3
    values = [value for value in done[0].values if value.unit == "mm"]
    errors = np.abs([v.after - true_mm[int(v.name[4]), int(v.name[6])] for v in values])
    note(case, worst_gap_mm=errors.max(), within=errors.max() < 0.3, queried=bool(done[0].doubts))
    FIGURES[case, "in 95%"] += list(errors < [NINETY_FIVE * value.deviation for value in values])


def spacing(rng, rt60_s, _):
    gaps("line", scenes.line_ends(rng, rt60_s))
    gaps("line, claps 0.7 m too high", scenes.line_ends(rng, rt60_s, 0.7))
    gaps("square board", scenes.around_board(rng, rt60_s))


def aligned(tables, truth):
    """The rig after the shift and turn that best lay its centres on the true ones."""
    ours, true = (np.array([a["position"] for a in t["array"]]) for t in (tables, truth))
    ours -= ours.mean(axis=0)
    turn_deg = np.degrees(np.angle(np.vdot(ours @ [1, 1j, 0], (true - true.mean(0)) @ [1, 1j, 0])))
    places = ours @ rotation(turn_deg).T + true.mean(axis=0)
    arrays = [
        {**array, "position": place.tolist(), "yaw_deg": array["yaw_deg"] + turn_deg}
        for array, place in zip(tables["array"], places, strict=True)
    ]
    return {**tables, "array": arrays}


def pose_errors(tables, truth):
    """(array, 3): x and y in metres, and yaw in degrees."""
    ours, true = (
        np.array([[*a["position"][:2], a["yaw_deg"]] for a in t["array"]]) for t in (tables, truth)
    )
    return np.abs(ours - true)


def poses(case, rng, sketch, truth, audio, taped, apart):
    ends = np.array([truth["array"][n]["position"] for n in (0, -1)])
    metres = np.linalg.norm(ends[0] - ends[1])
    tapes = [
        Tape(0, len(truth["array"]) - 1, metres + rng.normal(0, 0.01 if metres > 2 else 0.003))
    ]
    if apart:
        sketch, audio = scenes.on_own_devices(sketch), scenes.unsynchronized(rng, audio)
    if (done := attempt(case, sketch, calibrate_geometry, audio, tapes * taped, None)) is None:
        note(case, within=False)
        return sketch
    errors = pose_errors(aligned(done[1], truth), truth)
    worst_cm, worst_deg = np.hypot(*errors[:, :2].T).max() * 100, errors[:, 2].max()
    note(case, worst_array_cm=worst_cm, worst_yaw_deg=worst_deg)
    note(case, within=worst_cm < 5 and worst_deg < 2)
    stated = np.array([value.deviation for value in done[0].values]).reshape(-1, 3)
    note(case, stated_cm=100 * stated[:, :2].max(axis=1), stated_deg=stated[:, 2])
    inside = errors <= NINETY_FIVE * stated + 1e-4  # the file's rounding
    FIGURES[case, "in 95%: position"] += list(inside[:, :2].ravel())
    FIGURES[case, "in 95%: yaw"] += list(inside[:, 2])
    return done[1]


def claps(rng, rt60_s, corpus):
    site, truth, sketch = scenes.boards_in_room(rng, rt60_s)
    audio = scenes.scattered_claps(site)
    apart = poses("claps, separate boards, one tape", rng, sketch, truth, audio, True, True)
    together = poses("claps, one clock, no tape", rng, sketch, truth, audio, False, False)
    talkers = scenes.scattered(rng, 10, 1.55)
    clips = [site.speech([site.responses(place)], corpus, 1.0) for place in talkers]
    for case, wire, tables in (
        ("locating, separate boards", scenes.on_own_devices, apart),
        ("locating, one clock", dict, together),
    ):
        rigs = {"true": truth, "calibrated": tables, "sketch": sketch}
        for name, own in rigs.items():
            errors = locating_errors(aligned(wire(own), truth), clips, talkers)
            note(case, **{f"{name}_rig_cm": 100 * errors})


def walls(rng, rt60_s, _):
    """Boards so near their walls that no gate keeps the echo out."""
    for name, *setting in (
        ("lines 2-12 cm out, turned up to 15°", 15, (0.02, 0.12), scenes.LINE),
        (
            "any board 4-25 cm out, up to 35°",
            35,
            (0.04, 0.25),
            rng.choice([scenes.LINE, scenes.SQUARE]),
        ),
    ):
        site, truth, sketch = scenes.boards_in_room(rng, rt60_s, *setting)
        audio = scenes.scattered_claps(site)
        poses(f"{name}, separate boards, one tape", rng, sketch, truth, audio, True, True)
        poses(f"{name}, one device", rng, scenes.on_one_device(sketch), truth, audio, False, False)


def late(rng, rt60_s, _):
    """One board is late or early, and the rig file names no device."""
    site, truth, sketch = scenes.boards_in_room(rng, rt60_s)
    in_room = scenes.Scene(scenes.scattered_claps(site), truth, sketch)
    for name, scene, spans_ms in (
        ("in a room", in_room, ((0.05, 0.5), (0.5, 2))),
        ("on a robot", scenes.robot(rng, rt60_s, rng.integers(2, 4)), ((0.02, 0.2),)),
    ):
        for low, high in spans_ms:
            seconds = rng.choice([-1e-3, 1e-3]) * np.exp(rng.uniform(np.log(low), np.log(high)))
            audio = scenes.one_late(scene.audio, rng.integers(len(scene.truth["array"])), seconds)
            case = f"{name}, {low} to {high} ms"
            poses(case, rng, scene.sketch, scene.truth, audio, False, False)


def locating_errors(tables, clips, talkers):
    """A clip that gets no position counts as 3 m, as in docs/results.md."""
    rig = build_rig(tables)
    locator, errors = Locator(rig, load_method(DEFAULT_METHOD, rig, Options())), []
    for clip, talker in zip(clips, talkers, strict=True):
        sources = locator(lambda clip=clip: array_blocks(clip, rig)).sources
        placed = sources and sources[0].position is not None
        errors.append(np.hypot(*(sources[0].position - talker)[:2]) if placed else 3.0)
    return np.array(errors)


def speech(rng, rt60_s, corpus):
    for setting, skew_deg, out_m in (
        ("square to the walls", 0, (0.1, 0.4)),
        ("askew", 10, (0.1, 0.4)),
        ("near the walls, up to 25°", 25, (0.04, 0.2)),
    ):
        site, truth, sketch = scenes.boards_in_room(rng, rt60_s, skew_deg, out_m)
        places = scenes.scattered(rng, 60, rng.uniform(1.45, 1.7))
        audio = site.speech([site.responses(place) for place in places], corpus)
        case, one_device = f"speech, {setting}", scenes.on_one_device(sketch)
        poses(f"{case}, separate boards, one tape", rng, sketch, truth, audio, True, True)
        poses(f"{case}, one device, one tape", rng, one_device, truth, audio, True, False)


def robot(rng, rt60_s, _):
    for count in (2, 3):
        scene = scenes.robot(rng, rt60_s, count)
        case = f"{count} arrays on a robot, one clock, no tape"
        poses(case, rng, scene.sketch, scene.truth, scene.audio, False, False)


def mount(rng, rt60_s, corpus):
    for case, beside in (("mount, beside the sound", True), ("mount, round the sound", False)):
        scene, track = scenes.drive(rng, rt60_s, corpus, beside=beside)
        if done := attempt(case, scene.sketch, calibrate_mount, scene.audio, track):
            error = pose_errors(done[1], scene.truth)[0, 2]
            note(case, yaw_deg=error, within=error < 2)
            FIGURES[case, "in 95%"].append(error < NINETY_FIVE * done[0].values[0].deviation)


def channels(rng, rt60_s, _):
    for case, array in (("line", scenes.LINE), ("square board", scenes.SQUARE)):
        scene = scenes.guided(rng, rt60_s, array)
        for order in map(list, itertools.permutations(range(4))):
            done = attempt(
                f"order, {case}", scene.sketch, calibrate_channels, scene.audio[order], None
            )
            found = done and build_rig(done[1]).columns.tolist() == np.argsort(order).tolist()
            note(f"order, {case}", recovered=bool(found) and not done[0].turns_deg)


def changed(rng, array, change):
    """The array's table after a change, in a direction of chance."""
    sign, position = rng.choice([-1, 1]), np.array(array["position"])
    if change == "moved 30 cm":
        return {**array, "position": (position + 0.3 * rotation(rng.uniform(0, 360))[0]).tolist()}
    if change == "70 cm lower":
        return {**array, "position": (position - [0, 0, 0.7]).tolist()}
    key, degrees = TURNS[change]
    return {**array, key: array.get(key, 0) + float(sign * degrees)}


def check(case, tables, audio, change=None, array=None):
    """Whether `verify` finds a mismatch and names `array` first, or admits what it has missed."""
    if (done := attempt(case, tables, verify_rig, audio, None)) is None:
        return
    note(case, mismatch=done[0].verdict == "mismatch")
    if change and done[0].findings:
        note(case, named=repr(array) in done[0].findings[0])
    elif change:
        words, size = ADMISSIONS[change]
        unseen = re.search(rf"For {array!r}[^.]*", done[0].summary)[0]
        bound = re.search(rf"a {words} under (\d+)", unseen)
        note(case, admitted=bound is None or int(bound[1]) >= size)


def verify(rng, rt60_s, _):
    """Three lines in a room. A rig file that is wrong stands for a board that has changed."""
    site, truth, _ = scenes.boards_in_room(rng, rt60_s)
    audio, index = scenes.guided_claps(site), rng.integers(3)
    array = truth["array"][index]

    def with_array(own):
        return {**truth, "array": [own if a is array else a for a in truth["array"]]}

    cases = {"unchanged": (truth, audio)}
    for change in ("turned 10°", "moved 30 cm", "rolled 30°"):
        cases[change] = with_array(changed(rng, array, change)), audio
    lowered = scenes.Site(rng, with_array(changed(rng, array, "70 cm lower")), rt60_s)
    cases["70 cm lower"] = truth, scenes.guided_claps(lowered, site.rig)
    for change, (tables, heard) in cases.items():
        truly = () if change == "unchanged" else (change, array["name"])
        apart = scenes.on_own_devices(tables), scenes.unsynchronized(rng, heard)
        check(f"{change}, separate boards", *apart, *truly)
        check(f"{change}, one clock", tables, heard, *truly)


def verify_alone(rng, rt60_s, _):
    """One array, with nothing but the stances to go by."""
    for name, board, tilt in (
        ("line", scenes.LINE, "rolled 30°"),
        ("square", scenes.SQUARE, "pitched 30°"),
    ):
        array = {"name": name, **board, "position": [0, 0, rng.uniform(1.1, 1.5)]}
        stated = {"array": [array]}
        for change, misjudged_m in itertools.product(
            (None, "turned 30°", tilt, "70 cm lower"), (0.1, 0.25)
        ):
            truth = {"array": [changed(rng, array, change) if change else array]}
            site = scenes.Site(rng, truth, rt60_s, (4, 2.5, 0))
            audio = scenes.guided_claps(site, build_rig(stated), misjudged_m)
            case = f"{name}, {change or 'unchanged'}, stances to {misjudged_m} m"
            check(case, stated, audio, change, name)


def refusals(rng, rt60_s, corpus):
    """Recordings that must be refused."""
    site, truth, sketch = scenes.boards_in_room(rng, rt60_s)
    ends, spread = scenes.scattered(rng, 2, 1.3), scenes.scattered(rng, 30, 1.3)
    ends[:, 0] = 1, 7
    metres = np.linalg.norm(np.subtract(*(truth["array"][n]["position"] for n in (0, 2))))
    for case, places, tape_m in (
        ("one spot", spread[0] + rng.normal(0, 0.05, (30, 3)), metres),
        ("one line", np.linspace(*ends, 30) + rng.normal(0, 0.05, (30, 3)), metres),
        ("five claps", spread[:5], metres),
        ("a tape 10% short", spread, 0.9 * metres),
    ):
        audio, tapes = site.claps([site.responses(p) for p in places]), [Tape(0, 2, tape_m)]
        attempt(f"{case}, one clock", sketch, calibrate_geometry, audio, tapes, None)
        apart, audio = scenes.on_own_devices(sketch), scenes.unsynchronized(rng, audio)
        attempt(f"{case}, separate boards", apart, calibrate_geometry, audio, tapes, None)
    scene, track = scenes.drive(rng, rt60_s, corpus, spin=True)
    attempt("mount, turning on the spot", scene.sketch, calibrate_mount, scene.audio, track)


STUDIES = {
    f.__name__: f
    for f in (
        spacing,
        claps,
        walls,
        late,
        speech,
        robot,
        mount,
        channels,
        verify,
        verify_alone,
        refusals,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", metavar="STUDY", help=", ".join(STUDIES))
    parser.add_argument("--speech", type=Path, required=True)
    parser.add_argument("--measured", type=Path)
    parser.add_argument("--seeds", type=int, default=20, help="for each RT60")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--develop", action="store_true", help="other seeds, training speakers")
    options = parser.parse_args()
    corpus = speech_corpus(options.speech, "train" if options.develop else "held-out")
    for name, rt60_s in itertools.product(options.studies or STUDIES, (0.4, 0.7)):
        FIGURES.clear()
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            key = [seed, round(rt60_s * 10), options.develop, *name.encode()]
            STUDIES[name](np.random.default_rng(key), rt60_s, corpus)
        for case in dict.fromkeys(case for case, _ in FIGURES):
            cells = [
                f"{measure} {sum(own)}/{len(own)}"
                if measure.startswith(SHARES)
                else f"{measure} {np.median(own):.3g} (mean {np.mean(own):.3g}, max {max(own):.3g})"
                for (theirs, measure), own in FIGURES.items()
                if theirs == case
            ]
            print(f"RT60 {rt60_s}, {case}: {'; '.join(cells)}", flush=True)
    if options.measured:
        report_measured(options.measured)


if __name__ == "__main__":
    main()
