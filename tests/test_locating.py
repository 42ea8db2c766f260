"""Known answers and invariants for one talker, on every kind of rig."""

import numpy as np
import pytest
from commands import follow, locate
from physics import LINE, RATE, SQUARE, angular_distance, at, hiss, propagate, record, syllables

from hearwhere.edge.fusion import pool
from hearwhere.edge.rig.load import build_rig

CLOUD = {"mics": [[0.04, 0, 0], [-0.02, 0.035, 0], [-0.02, -0.035, 0], [0, 0, 0.055]]}
RING = {"mics": [at(30 * n, 0.1).tolist() for n in range(12)]}
WIDE_RING = {"mics": [at(45 * n, 0.3).tolist() for n in range(8)]}


def only(tables, place, seconds=1.2):
    (source,) = locate(tables, record(tables, (syllables(seconds), place)))
    return source


@pytest.mark.parametrize("seed", range(6))
def test_any_line_gives_the_bearing_and_its_mirror(seed):
    rng = np.random.default_rng(seed)
    count, spacing = [(2, 0.12), (3, 0.05), (4, 0.02), (5, 0.08), (8, 0.08), (32, 0.03)][seed]
    yaw, off_axis = rng.uniform(-180, 180), rng.uniform(-60, 60)
    tables = {"array": [{"ula": {"count": count, "spacing": spacing}, "yaw_deg": yaw}]}
    source = only(tables, at(yaw + off_axis, 3))
    assert angular_distance(source.azimuth_deg, yaw + off_axis) < 2.5
    assert angular_distance(source.mirror_deg, yaw + 180 - off_axis) < 2.5
    assert source.position is None and source.elevation_deg is None


def test_a_line_along_x_prefers_plus_y():
    source = only({"array": [{"mics": [[x, 0, 0] for x in (0.06, 0.02, -0.02, -0.06)]}]}, at(-120))
    assert (
        angular_distance(source.azimuth_deg, 120) < 2
        and angular_distance(source.mirror_deg, -120) < 2
    )


def test_an_area_settles_the_side():
    source = only({"array": [LINE], "area": {"x": [-5, -0.1]}}, at(150))
    assert angular_distance(source.azimuth_deg, 150) < 2 and source.mirror_deg is None


@pytest.mark.parametrize(
    ("shape", "azimuth_deg", "z", "reported_z"),
    [
        (SQUARE, -130, 1.2, 1.2),
        (SQUARE, 20, -1.6, 1.6),
        (RING, 95, 1, 1),
        (WIDE_RING, 70, 1, 1),
        (CLOUD, 170, -1, -1),
    ],
)
def test_boards_give_azimuth_and_elevation(shape, azimuth_deg, z, reported_z):
    source = only({"array": [shape]}, at(azimuth_deg, 2, z))
    assert angular_distance(source.azimuth_deg, azimuth_deg) < 2 and source.mirror_deg is None
    assert source.elevation_deg == pytest.approx(np.degrees(np.arctan(reported_z / 2)), abs=5)
    assert source.position is None or shape is WIDE_RING


def test_a_low_line_undoes_the_cone():
    source = only({"array": [{**LINE, "position": [0, 0, 0.5]}]}, at(60, 1.5, 1.6))
    assert source.azimuth_deg > 50  # it measures 44
    assert angular_distance(source.azimuth_deg, 60) < 2 * source.azimuth_std_deg


def corner_rig(one_clock, **keys):
    places = {"west": ([0, 2, 1.5], 0), "south": ([3, 0, 1.5], 90)}
    arrays = [
        {**LINE, "name": name, "position": position, "yaw_deg": yaw}
        | ({} if one_clock else {"device": name})
        for name, (position, yaw) in places.items()
    ]
    return {"array": arrays, "area": {"x": [0, 6], "y": [0, 4]}, **keys}


@pytest.mark.parametrize("one_clock", [False, True])
def test_two_arrays_give_a_position(one_clock):
    source = only(corner_rig(one_clock), np.array([4, 3, 1.5]))
    offset = np.subtract(source.position[:2], [4, 3])
    assert np.linalg.norm(offset) < 0.12
    assert offset @ np.linalg.solve(source.covariance, offset) < 9
    assert source.bearings == pytest.approx({"west": 14.0, "south": 71.6}, abs=1.5)


def test_only_a_shared_clock_uses_the_delay_between_arrays():
    place = np.array([4, 3, 1.5])
    audio = record(corner_rig(True), (syllables(1.2), place))
    late = np.vstack([audio[:4], np.roll(audio[4:], 64, axis=1)])
    (shared,), (separate,), (skewed,) = (
        locate(corner_rig(clock), a) for clock, a in ((True, audio), (False, audio), (False, late))
    )
    assert np.linalg.det(shared.covariance) < np.linalg.det(separate.covariance)
    assert np.linalg.norm(np.subtract(skewed.position, separate.position)) < 0.03


def test_eight_arrays():
    arrays = [
        {**LINE, "position": at(45 * n, 3).tolist(), "yaw_deg": 45 * n + 180, "device": f"d{n % 3}"}
        for n in range(8)
    ]
    source = only({"array": arrays}, np.array([0.8, -0.5, 0]))
    assert np.linalg.norm(np.subtract(source.position, [0.8, -0.5, 0])) < 0.05
    assert len(source.bearings) == 8


def test_a_wide_array_locates_a_near_talker():
    tables = {"array": [{"ula": {"count": 32, "spacing": 0.03}}], "area": {"x": [0, 4]}}
    source = only(tables, np.array([0.5, 0.3, 0]))
    assert np.linalg.norm(np.subtract(source.position, [0.5, 0.3, 0])) < 0.03


def test_gains_and_delays_in_the_rig_are_undone():
    gains_db, delays_us = np.array([0, 6, -5, 3]), np.array([0, 40, 70, 130])
    mics = build_rig({"array": [LINE]}).mics
    # Moving a microphone straight away from a far source delays it.
    audio = propagate(syllables(1.2), at(20, 9), mics - np.outer(delays_us * 343.2e-6, at(20, 1)))
    audio = (audio + hiss(audio.shape)) * 10 ** (gains_db[:, None] / 20)
    known = {**LINE, "gains_db": gains_db.tolist(), "delays_us": delays_us.tolist()}
    assert angular_distance(locate({"array": [known]}, audio)[0].azimuth_deg, 20) < 1.5
    assert all(
        angular_distance(source.azimuth_deg, 20) > 10 for source in locate({"array": [LINE]}, audio)
    )


@pytest.mark.parametrize("level", [0, 1e-5, 0.1])
def test_silence_and_sensor_noise_give_no_source(level):
    for tables in ({"array": [LINE]}, {"array": [SQUARE]}, corner_rig(True)):
        audio = hiss((build_rig(tables).width, 3 * RATE), level)
        assert locate(tables, audio) == []
        assert not any(step.sources for step in follow(tables, audio))


def test_a_long_clip_is_pooled_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(pool, "_MOST_SCORES", 20_000)
    sizes, spectrum = [], pool.Pool.spectrum
    monkeypatch.setattr(
        pool.Pool, "spectrum", lambda self: sizes.append(self._size) or spectrum(self)
    )
    assert angular_distance(only({"array": [LINE]}, at(-35), seconds=8).azimuth_deg, -35) < 2
    assert len(sizes) > 2 and max(sizes) < 30_000


@pytest.mark.parametrize("bearing_deg", [0, -60])
def test_a_line_far_from_the_origin_keeps_its_own_bearing(bearing_deg):
    tables = {"array": [{**LINE, "name": "far", "position": [6, 0, 0]}]}
    source = only(tables, at(bearing_deg) + np.array([6, 0, 0]))
    assert (
        angular_distance(source.bearings["far"], bearing_deg) < 2 and source.mirror_deg is not None
    )


def test_someone_outside_the_area_is_not_forced_into_it():
    tables = {**corner_rig(False), "area": {"x": [0, 2], "y": [0, 4]}}
    audio = record(tables, (syllables(1.2), np.array([4.5, 3, 1.5])))
    assert locate(tables, audio) == [] and not follow(tables, audio)[-1].sources


def test_a_board_that_faces_away_from_all_mouths_still_gives_azimuth():
    source = only({"array": [{**SQUARE, "position": [0, 0, 2.6]}]}, at(35, 1.5, 1.5))
    assert angular_distance(source.azimuth_deg, 35) < 2 and source.position is None
