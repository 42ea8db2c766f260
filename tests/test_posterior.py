"""Fixes against a brute-force sum over a fine grid of places."""

import numpy as np
import pytest
from physics import LINE, SQUARE, angular_distance

from hearwhere.edge.features.grid import direction_grid
from hearwhere.edge.fusion.fix import Fixer
from hearwhere.edge.fusion.measurements import measurement_at, sensor_model, tdoa_measurement
from hearwhere.edge.rig.load import build_rig

WALLS = [(0.01, 2.5, 0), (4, 0.01, 90), (7.99, 2.5, 180)]
AREA = {"x": [0, 8], "y": [0, 5], "z": 2}


def room_rig(shape, count):
    arrays = [{**shape, "position": [x, y, 2], "yaw_deg": yaw} for x, y, yaw in WALLS[:count]]
    return build_rig({"array": arrays, "area": AREA})


def measurements_of(rig, place, sigma, rng=None):
    grids = [direction_grid(subarray.mics, subarray.facing) for subarray in rig.subarrays]
    noise = (lambda: rng.standard_t(5, 3) * sigma) if rng else (lambda: 0)
    points = [grid.coordinates(place) + noise() * grid.acuity for grid in grids]
    measurements = [
        measurement_at(sensor_model(grid), p, sigma) for grid, p in zip(grids, points, strict=True)
    ]
    return grids, points, measurements


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("sigma", [0.003, 0.02])
def test_positions_match_a_sum_over_the_whole_room(count, sigma):
    exact = {**LINE, "position_std_m": 0, "yaw_std_deg": 0}  # as the sum takes the rig to be
    rig, rng = room_rig(exact, count), np.random.default_rng(0)
    x, y = np.meshgrid(np.arange(0, 8, 0.01), np.arange(0, 5, 0.01))
    places = np.column_stack([x.ravel(), y.ravel(), np.full(x.size, 2.0)])
    for _ in range(8):
        grids, points, measurements = measurements_of(
            rig, rng.uniform([2, 2, 2], [6, 4.5, 2]), sigma, rng
        )
        weights = np.ones(len(places))
        for grid, point in zip(grids, points, strict=True):
            weights /= (1 + ((grid.coordinates(places)[:, 0] - point[0]) / sigma) ** 2 / 5) ** 3
        mean = np.average(places[:, :2], 0, weights)
        spread = np.trace(np.cov(places[:, :2].T, aweights=weights)) ** 0.5
        fix = Fixer(rig)(np.array(measurements))
        assert np.linalg.norm(fix.summary["mean"][:2] - mean) < 0.5 * spread
        assert 0.65 < fix.summary["covariance"][::2].sum() ** 0.5 / spread < 1.35


def test_tight_delays_are_always_found():
    rig, rng = room_rig(LINE, 3), np.random.default_rng(1)
    for place in rng.uniform([0.3, 0.3, 2], [7.7, 4.7, 2], (200, 3)):
        grids, _, measurements = measurements_of(rig, place, 0.02, rng)
        for grid in grids[1:]:
            further = np.linalg.norm(place - grid.origin) - np.linalg.norm(place - grids[0].origin)
            measurements.append(tdoa_measurement(grid.origin, grids[0].origin, further, 0.01))
        fix = Fixer(rig)(np.array(measurements))
        assert fix.summary["located"] and np.linalg.norm(fix.summary["mean"] - place) < 0.15


@pytest.mark.parametrize("azimuth_deg", [0, 45, 75, 88])
def test_a_low_line_allows_for_unknown_height_and_range(azimuth_deg):
    rig, rng = build_rig({"array": [{**LINE, "position": [0, 0, 0.5]}]}), np.random.default_rng(2)
    inside = []
    for _ in range(100):
        range_m, angle = rng.uniform(1, 3), np.radians(azimuth_deg)
        place = np.array([range_m * np.cos(angle), range_m * np.sin(angle), rng.uniform(1.1, 1.8)])
        fix = Fixer(rig)(np.array(measurements_of(rig, place, 0.01, rng)[2]))
        assert not fix.summary["located"] and np.isfinite(fix.summary["mirror"])
        found, deviation = np.degrees([fix.summary["azimuth"], fix.summary["azimuth_std"]])
        inside.append(angular_distance(found, azimuth_deg) < 3 * deviation)
    assert np.mean(inside) > 0.85


def test_one_array_never_guesses_a_position_from_the_area():
    for shape in (LINE, SQUARE):
        rig = room_rig(shape, 1)
        fix = Fixer(rig)(np.array(measurements_of(rig, np.array([2.0, 4, 2]), 0.01)[2]))
        assert not fix.summary["located"]


def test_a_board_on_the_ceiling_knows_range_from_height():
    rig = build_rig({"array": [{**SQUARE, "position": [0, 0, 3.2], "roll_deg": 180}]})
    fix = Fixer(rig)(np.array(measurements_of(rig, np.array([1.0, -0.6, 1.45]), 0.01)[2]))
    assert fix.summary["located"] and np.linalg.norm(fix.summary["mean"] - [1, -0.6, 1.45]) < 0.1
