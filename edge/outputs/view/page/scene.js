// What is known now, and the little history that trails need. Places are [x, y] in metres.

import { Likelihood } from "./likelihood.js";

export const TRAIL_S = 10;
const PATH_S = 60;
const STILL = { x: 0, y: 0, yaw_deg: 0 };
const COLOURS = ["#ffb224", "#ff7eb6", "#e4f056", "#c4a7ff", "#ff8a5c", "#f3d9b8"];
const SIGMAS_95 = 2.448;

export const radians = (degrees) => (degrees * Math.PI) / 180;
export const isNoise = ({ speech }) => speech !== null && speech < 0.5;
export const colourOf = (id) => COLOURS[(id - 1) % COLOURS.length];

export function along([x, y], azimuthDeg, metres) {
  return [x + metres * Math.cos(radians(azimuthDeg)), y + metres * Math.sin(radians(azimuthDeg))];
}

// The half axes of a covariance's 95% ellipse, and the longer one's angle in radians.
export function ellipseOf([[xx, xy], [, yy]]) {
  const [mean, half] = [(xx + yy) / 2, Math.hypot((xx - yy) / 2, xy)];
  return {
    major: SIGMAS_95 * Math.sqrt(mean + half),
    minor: SIGMAS_95 * Math.sqrt(Math.max(mean - half, 0)),
    angle: Math.atan2(2 * xy, xx - yy) / 2,
  };
}

// Array names are the user's, and "constructor" is as good a name as any.
export const named = (table, name) => (table && Object.hasOwn(table, name) ? table[name] : undefined);

export class Scene {
  line = null;
  trails = new Map(); // by id, lists of {t, place}
  path = [];
  droppedAt = -Infinity; // when audio was last lost

  setLayout(layout) {
    const mean = (mics, axis) => mics.reduce((sum, mic) => sum + mic[axis], 0) / mics.length;
    for (const array of layout.arrays) array.centre = [mean(array.mics, 0), mean(array.mics, 1)];
    this.layout = layout;
    this.mics = layout.arrays.flatMap((array) => array.mics);
    this.middle = [mean(this.mics, 0), mean(this.mics, 1)];
    this.likelihood = new Likelihood(layout, this.mics);
  }

  add({ line, levels_db, chance, scores }) {
    const [before, earlier] = [this.line, this.pose];
    if (before && (line.t < before.t || !line.pose !== !before.pose)) {
      this.trails.clear(); // another run, or another frame
      this.path = [];
      this.droppedAt = -Infinity;
    }
    if (line.health.dropped_s > before?.health.dropped_s) this.droppedAt = line.t;
    this.line = line;
    this.levelsDb = levels_db;
    const { x, y, yaw_deg } = this.pose;
    const turnDeg = Math.abs(((yaw_deg - earlier.yaw_deg + 540) % 360) - 180);
    const elapsedS = before ? Math.abs(line.t - before.t) : 0;
    this.likelihood.fade(elapsedS, turnDeg, Math.hypot(x - earlier.x, y - earlier.y));
    this.likelihood.add(chance, scores);

    const since = (points, seconds) => points.filter(({ t }) => t > line.t - seconds);
    if (line.pose) this.path = [...since(this.path, PATH_S), { t: line.t, place: [x, y] }];
    this.trails = new Map(
      line.sources.map(({ id, active, position }) => {
        const trail = since(this.trails.get(id) ?? [], TRAIL_S);
        if (active && position) trail.push({ t: line.t, place: position });
        return [id, trail];
      }),
    );
  }

  get pose() {
    return this.line?.pose ?? STILL;
  }

  // A place in the rig's frame, on the plan: that is the fixed frame once poses are given.
  fromRig([forward, left]) {
    const { x, y, yaw_deg } = this.pose;
    return along(along([x, y], yaw_deg, forward), yaw_deg + 90, left);
  }

  // Why a microphone is left out, if it is.
  faultOf(array, mic) {
    return named(this.line.faults, array.name)?.[mic];
  }
}
