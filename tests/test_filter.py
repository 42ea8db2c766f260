"""The tracker's filter against Stone Soup, and against sums over every joint event."""

import datetime
import itertools

import numpy as np
import pytest
from physics import LINE
from stonesoup.dataassociator.probability import JPDA
from stonesoup.functions import gm_reduce_single
from stonesoup.hypothesiser.probability import PDAHypothesiser
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import LinearGaussianTimeInvariantTransitionModel
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.types.array import StateVectors
from stonesoup.types.detection import Detection
from stonesoup.types.state import GaussianState
from stonesoup.types.track import Track
from stonesoup.updater.kalman import KalmanUpdater

from hearwhere.edge.conventions import STEP_S
from hearwhere.edge.features.grid import direction_grid
from hearwhere.edge.fusion.measurements import over_random, sensor_model
from hearwhere.edge.fusion.peaks import MAX_PEAKS, PEAK
from hearwhere.edge.methods.error_model import ErrorModel
from hearwhere.edge.rig.load import build_rig
from hearwhere.edge.tracking import jipda, motion, track
from hearwhere.edge.tracking.association import marginals
from hearwhere.edge.tracking.parameters import PARAMETERS, parameter_record

SHIPPED = ErrorModel.untrained().tracker_parameters()
SENSORS = np.array([sensor_model(direction_grid(build_rig({"array": [LINE]}).mics))])
LISTENING = np.ones(1, np.bool_)
# Gaussian noise, no echoes or births, and peaks whose shape says nothing: the textbook filter.
PLAIN = SHIPPED | dict.fromkeys(["noise_scale", "evidence_scale", "emission"], 1.0)
PLAIN |= dict.fromkeys(["birth", "echo_birth", "reverberation", "evidence_power", "pausing"], 0.0)
PLAIN |= {"tails": 1e9, "setting_off": 0.0, "settling": 0.0, "detection": 0.8, "clutter": 1.5}
SIGMA = 0.04
EPOCH = datetime.datetime(2000, 1, 1)


def peaks_at(cosines):
    peaks = np.zeros((1, MAX_PEAKS), PEAK)
    for peak, cosine in zip(peaks[0], cosines, strict=False):
        peak["point"][0], peak["sigma"], peak["chance"] = cosine, SIGMA, 0.5
    return peaks


def tracks_at(cosines, parameters, shares=(0, 1, 0), existence=1.0):
    tracks = np.zeros(len(cosines), track.TRACK)
    for own, peak in zip(tracks, peaks_at(cosines)[0], strict=False):
        jipda.start_filter(own, 0, peak, 1.0, SENSORS, parameters)
        own["filters"][0, :, motion.PROBABILITY] = np.array(shares) + 1e-30
        own["hypotheses"][[track.SOUNDING, track.NOTHING]] = existence, 1 - existence
    return tracks


def predictor(values, speed, lasting_s):
    """A rate that is an Ornstein-Uhlenbeck process, and a DOA that also wanders."""
    kept, lever = np.exp(-STEP_S / lasting_s), np.array([STEP_S, 1])
    noise = (1 - kept**2) * speed**2 * np.outer(lever, lever)
    noise[0, 0] += values["wander"] ** 2 * STEP_S
    return KalmanPredictor(
        LinearGaussianTimeInvariantTransitionModel(
            transition_matrix=np.array([[1, STEP_S * kept], [0, kept]]), covariance_matrix=noise
        )
    )


def merged(states, weights, time):
    means = StateVectors([state.state_vector for state in states])
    covariances = np.stack([state.covar for state in states], axis=2)
    return GaussianState(*gm_reduce_single(means, covariances, np.array(weights, float)), time)


def as_gaussian(model):
    doa, cross, rate = model[motion.P_DOA : motion.PROBABILITY]
    return model[[motion.DOA, motion.RATE]], np.array([[doa, cross], [cross, rate]])


def assert_same(model, state):
    mean, covariance = as_gaussian(model)
    assert mean == pytest.approx(np.ravel(state.state_vector), abs=3e-4)
    assert covariance == pytest.approx(np.asarray(state.covar), rel=3e-3, abs=1e-7)


UPDATER = KalmanUpdater(LinearGaussian(2, (0,), np.array([[SIGMA**2]])))
# Our densities are relative to a peak that falls anywhere.
CLUTTER_DENSITY = PLAIN["clutter"] / (over_random(1.0, True) * np.sqrt(2 * np.pi))


@pytest.mark.parametrize("seed", range(3))
def test_crossing_tracks_in_clutter_match_stone_soup_s_jpda(seed):
    rng, parameters = np.random.default_rng(seed), parameter_record(PLAIN)
    speed = PLAIN["walking_speed"]
    starts, rates = np.array([-0.15, 0.15]), np.array([0.15, -0.1])
    ours = tracks_at(starts, parameters)
    prior = np.diag([SIGMA**2, speed**2])
    theirs = [Track([GaussianState([start, 0], prior, EPOCH)]) for start in starts]
    associator = JPDA(
        PDAHypothesiser(
            predictor(PLAIN, speed, PLAIN["walking_time"]),
            UPDATER,
            clutter_spatial_density=CLUTTER_DENSITY,
            prob_detect=PLAIN["detection"],
            prob_gate=1.0,
            include_all=True,
        )
    )
    for step in range(1, 30):
        time = EPOCH + datetime.timedelta(seconds=step * STEP_S)
        heard = (starts + rates * step * STEP_S + rng.normal(0, SIGMA, 2))[rng.random(2) < 0.8]
        cosines = [*heard, *rng.uniform(-1, 1, rng.integers(3))]
        for own in ours:
            jipda.predict(own, SENSORS, parameters)
        jipda.update(ours, peaks_at(cosines), LISTENING, SENSORS, parameters)
        detections = {Detection(np.array([cosine]), time) for cosine in cosines}
        hypotheses = associator.associate(set(theirs), detections, time)
        for own, oracle in zip(ours, theirs, strict=True):
            states = [UPDATER.update(h) if h else h.prediction for h in hypotheses[oracle]]
            oracle.append(merged(states, [h.probability for h in hypotheses[oracle]], time))
            assert_same(own["filters"][0, motion.WALKING], oracle.state)


def test_the_imm_matches_one_built_from_stone_soup_s_kalman_filters():
    values = PLAIN | {"setting_off": 0.4, "settling": 0.7}
    parameters, rng = parameter_record(values), np.random.default_rng(0)
    speeds = 0.0, values["walking_speed"], values["lively_speed"]
    times = 1e-9, values["walking_time"], values["lively_time"]
    predictors = [predictor(values, *model) for model in zip(speeds, times, strict=True)]
    transitions = STEP_S * (np.triu(np.full((3, 3), 0.4), 1) + np.tril(np.full((3, 3), 0.7), -1))
    transitions += np.diag(1 - transitions.sum(axis=1))
    shares = np.array([0.6, 0.3, 0.1])
    state = tracks_at([0.0], parameters, shares)[0]["filters"][0]
    states = [GaussianState([0, 0], np.diag([SIGMA**2, speed**2]), EPOCH) for speed in speeds]
    for step in range(1, 50):
        time = EPOCH + datetime.timedelta(seconds=step * STEP_S)
        cosine = 0.3 * np.sin(max(step - 20, 0) / 8) + rng.normal(0, SIGMA)
        motion.predict(state, SENSORS[0], 1.0, 0.0, parameters)
        motion.update(state, peaks_at([cosine])[0], np.eye(MAX_PEAKS)[0], SENSORS[0], parameters)
        mixed = [merged(states, own * shares, states[0].timestamp) for own in transitions.T]
        shares = shares @ transitions
        for model, (own, prior) in enumerate(zip(predictors, mixed, strict=True)):
            hypothesiser = PDAHypothesiser(own, UPDATER, 1.0, 0.5, 1.0, include_all=True)
            detection = Detection(np.array([cosine]), time)
            missed, hit = hypothesiser.hypothesise(Track([prior]), {detection}, time)
            shares[model] *= float(hit.probability / missed.probability)
            states[model] = UPDATER.update(hit)
            assert_same(state[model], states[model])
        shares /= shares.sum()
        assert state[:, motion.PROBABILITY] == pytest.approx(shares, abs=1e-4)
    assert shares[motion.STANDING] < 0.3  # so the models did trade places


def test_existence_follows_the_ipda_s_closed_form():
    parameters, cosines, prior = parameter_record(PLAIN), [0.05, -0.1], 0.4
    ours = tracks_at([0.0], parameters, existence=prior)
    jipda.update(ours, peaks_at(cosines), LISTENING, SENSORS, parameters)
    variance = 2 * SIGMA**2
    densities = np.exp(-np.square(cosines) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    ratio = 1 - PLAIN["detection"] * (1 - densities.sum() / CLUTTER_DENSITY)
    assert track.existence(ours[0]) == pytest.approx(prior * ratio / (1 - prior + prior * ratio))


@pytest.mark.parametrize("tracks", [1, 3, 5])
def test_marginals_match_a_sum_over_all_joint_events(tracks):
    weights = np.exp(np.random.default_rng(tracks).normal(0, 3, (tracks, MAX_PEAKS + 1)))
    summed = np.zeros_like(weights)
    for event in itertools.product(range(MAX_PEAKS + 1), repeat=tracks):
        taken = [peak for peak in event if peak < MAX_PEAKS]
        if len(set(taken)) == len(taken):
            summed[range(tracks), event] += weights[range(tracks), event].prod()
    assert marginals(weights) == pytest.approx(summed / summed.sum(axis=1, keepdims=True))


def test_the_shipped_parameters_are_the_table_s_and_within_its_bounds():
    assert list(SHIPPED) == [parameter.name for parameter in PARAMETERS] and len(SHIPPED) <= 30
    assert all(p.low <= SHIPPED[p.name] <= p.high for p in PARAMETERS)
