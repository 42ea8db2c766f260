"""Errors that no amount of sound averages out: the rig file's, the room's and the odometry's.

They are consider parameters (Schmidt, 1966): they do not move the estimate, but their covariance is
carried through the linearized least-squares solution and added to it. Where the measurements
disagree by more than all that allows, the rig is worse than its file says, and a variance factor
widens the result.
"""

import numpy as np

from hearwhere.edge.conventions import Floats
from hearwhere.edge.fusion.measurements import (
    ARRAY,
    FLAT,
    HEADING_DRIFT,
    KIND,
    ORIGIN,
    PLACE,
    POINT,
    PRECISION,
    TDOA,
    TRAVEL,
    predicted,
)
from hearwhere.edge.jit import kernel

_ODOMETRY_SCALE_ERROR = 0.02
# A flat board's DOA is biased towards its axis by the floor's and ceiling's echoes, and to one side
# by unequal microphones. A line's bias looks like a wrong yaw, which is allowed for already.
_RADIAL_BIAS, _SIDEWAYS_BIAS = 0.04, 0.02
_X, _Y, _YAW, _RADIAL, _SIDEWAYS, _ERRORS = 0, 1, 2, 3, 4, 6  # each array's; two are sideways
_NUDGE_M = 1e-4
_MOST_FACTOR = 9.0


@kernel
def systematic_covariances(
    measurements: Floats, place: Floats, spreads_m: Floats, array_stds: Floats
) -> tuple[Floats, Floats, float]:
    """What the rig file and room add to the covariance (3, 3) of `place`, what odometry does,
    and the variance factor.

    `spreads_m` is the prior's deviation along each axis. `array_stds` is (array, position/yaw).
    """
    arrays = len(array_stds)
    nudged = np.empty((3, 4))
    information = np.zeros((3, 3))
    for axis in range(3):
        nudged[axis] = place[axis]
        nudged[axis, axis] += _NUDGE_M
        information[axis, axis] = spreads_m[axis] ** -2
    # One deviation of each array's errors, then of the odometry's heading and its scale.
    pulls = np.zeros((_ERRORS * arrays + 2, 3))
    chi_squared, redundancy = 0.0, -2
    for measurement in measurements:
        points, array = predicted(measurement, nudged), int(measurement[ARRAY])
        x, y = place[0] - measurement[ORIGIN], place[1] - measurement[ORIGIN + 1]
        forward, left = measurement[TRAVEL], measurement[TRAVEL + 1]
        position_std, yaw_std = array_stds[array, 0], array_stds[array, 1]
        if measurement[KIND] == TDOA:  # whose own deviation allows for the placement
            position_std = yaw_std = 0.0
        elif measurement[KIND] == PLACE:  # a room's own network learnt the arrays as they are
            yaw_std = 0.0
        drift, first = measurement[HEADING_DRIFT], _ERRORS * array
        # How far each error seems to move the source, in x and y, for this measurement.
        shifts = (
            (first + _X, position_std, 0.0),
            (first + _Y, 0.0, position_std),
            (first + _YAW, -yaw_std * y, yaw_std * x),
            (_ERRORS * arrays, -drift * (y + left / 2), drift * (x + forward / 2)),
            (_ERRORS * arrays + 1, _ODOMETRY_SCALE_ERROR * forward, _ODOMETRY_SCALE_ERROR * left),
        )
        for axis in range(3):
            jacobian, variance = points[axis], 1.0
            residual = (measurement[POINT + axis] - jacobian[3]) * measurement[PRECISION + axis]
            for column in range(3):
                jacobian[column] -= jacobian[3]
                jacobian[column] *= measurement[PRECISION + axis] / _NUDGE_M
            for _, shift_x, shift_y in shifts:
                variance += (jacobian[0] * shift_x + jacobian[1] * shift_y) ** 2
            chi_squared += residual**2 / variance
            redundancy += measurement[PRECISION + axis] > 0
            flat = measurement[PRECISION + axis] * (measurement[KIND] == FLAT)
            for row in range(3):
                pull = flat * jacobian[row]
                pulls[first + _RADIAL, row] += pull * _RADIAL_BIAS * measurement[POINT + axis]
                pulls[first + _SIDEWAYS + axis % 2, row] += pull * _SIDEWAYS_BIAS
                for column in range(3):
                    information[row, column] += jacobian[row] * jacobian[column]
                for error, shift_x, shift_y in shifts:
                    pulls[error, row] += jacobian[row] * (
                        jacobian[0] * shift_x + jacobian[1] * shift_y
                    )
    moves = pulls @ np.linalg.inv(information)
    of_rig, of_odometry = moves[:-2], moves[-2:]
    by_chance = redundancy + 2 * np.sqrt(redundancy) if redundancy > 0 else np.inf
    factor = chi_squared / by_chance
    return of_rig.T @ of_rig, of_odometry.T @ of_odometry, min(max(factor, 1.0), _MOST_FACTOR)
