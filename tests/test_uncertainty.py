"""Stated uncertainties against the scatter that wrong rig files and odometry really cause."""

import numpy as np
import pytest
from commands import follow, locate
from physics import LINE, SQUARE, angular_distance, at, drive, record, syllables

from hearwhere.edge.features.grid import direction_grid
from hearwhere.edge.fusion.fix import Fixer
from hearwhere.edge.fusion.measurements import measurement_at, sensor_model
from hearwhere.edge.rig.load import build_rig

WALLS = np.array([(0.1, 2.5, 0), (4, 0.1, 90), (7.9, 2.5, 180)])


def wall_rig(poses, **keys):
    arrays = [{**LINE, "position": [x, y, 2], "yaw_deg": yaw, **keys} for x, y, yaw in poses]
    return build_rig({"array": arrays, "area": {"x": [0, 8], "y": [0, 5], "z": 2}})


def squared_deviations(offset, covariance):
    return offset @ np.linalg.solve(covariance, offset)


@pytest.mark.parametrize(
    ("position_std_m", "yaw_std_deg"), [(0.02, 2.0), (0.05, 0.2), (0.003, 0.5)]
)
def test_the_ellipse_holds_the_scatter_of_the_rig_s_stated_error(position_std_m, yaw_std_deg):
    rng, squares, sigma = np.random.default_rng(0), [], 0.01
    stated = wall_rig(WALLS, position_std_m=position_std_m, yaw_std_deg=yaw_std_deg)
    grids = [direction_grid(own.mics, own.facing) for own in stated.subarrays]
    for place in rng.uniform([2, 2, 2], [6, 4.5, 2], (300, 3)):
        errors = rng.normal(0, [position_std_m, position_std_m, yaw_std_deg], (3, 3))
        errors[:, 2] = errors[:, 2].round(1)  # or else some would be taken for radians
        measurements = []
        for index, true in enumerate(wall_rig(WALLS + errors).subarrays):
            own = direction_grid(true.mics, true.facing)
            doa = own.coordinates(place) * np.sign(own.axes[0] @ grids[index].axes[0])
            doa[0] += sigma * rng.standard_t(5)
            measurements.append(measurement_at(sensor_model(grids[index], index), doa, sigma))
        summary = Fixer(stated)(np.array(measurements)).summary
        xx, xy, yy = summary["covariance"]
        squares.append(squared_deviations(summary["mean"][:2] - place[:2], [[xx, xy], [xy, yy]]))
    assert 0.9 <= np.mean(np.array(squares) < 5.99) <= 0.99


def test_a_taped_yaw_widens_the_azimuth_and_a_calibrated_one_narrows_it():
    audio = record({"array": [LINE]}, (syllables(1.2), at(20)))
    (taped,), (calibrated,) = (
        locate({"array": [{**LINE, **keys}]}, audio)
        for keys in ({}, {"yaw_std_deg": 0.1, "position_std_m": 0.001})
    )
    assert taped.azimuth_deg == calibrated.azimuth_deg
    added = np.sqrt(taped.azimuth_std_deg**2 - calibrated.azimuth_std_deg**2)
    assert 1.9 < added < 2.4


@pytest.mark.parametrize(
    ("height", "roll_deg", "rise"),
    [(1.2, 0, 0.3), (0.4, 0, 1.0), (2.1, 0, -0.6), (2.4, 180, -0.9), (0.6, 180, 0.8)],
)
def test_elevation_is_from_the_microphones_and_on_the_side_where_mouths_are(height, roll_deg, rise):
    tables = {"array": [{**SQUARE, "position": [0, 0, height], "roll_deg": roll_deg}]}
    audio = record(tables, (syllables(1.5), at(70, 1.0, height + rise)))
    for (source,) in (locate(tables, audio), follow(tables, audio)[-1].sources):
        assert source.elevation_deg == pytest.approx(np.degrees(np.arctan(rise)), abs=4)
        assert angular_distance(source.azimuth_deg, 70) < 2


def test_a_talker_left_far_behind_stays_in_the_ellipse_though_the_odometry_drifts():
    tables, place = {"array": [SQUARE]}, np.array([3.0, 2, 0.4])
    audio, poses = drive(lambda t: (t, 0, 0), place, 18, tables)
    # It overstates distance by 2%, and its heading creeps by 0.2 degrees a second.
    wrong = [(t, 1.02 * x, np.radians(0.1 * t) * x, 0.2 * t) for t, x, _, _ in poses]
    placed = [s for step in follow(tables, audio, wrong) for s in step.sources if s.position]
    squares = [squared_deviations(s.position[:2] - place[:2], s.covariance) for s in placed]
    assert len(placed) > 220 and np.mean(np.array(squares) > 5.99) < 0.03
    assert np.linalg.norm(placed[-1].position[:2] - place[:2]) < 0.3


def test_driving_straight_away_from_a_talker_gives_no_range():
    tables = {"array": [SQUARE]}
    audio, poses = drive(lambda t: (t, 0, 0), np.array([-2.0, 0, 0]), 6, tables)
    sources = [source for step in follow(tables, audio, poses) for source in step.sources]
    assert len(sources) > 80 and not any(source.position for source in sources)
