// The rig and the sources on the plan.

import { INK } from "./pen.js";
import { TRAIL_S, along, colourOf, ellipseOf, isNoise, named, radians } from "./scene.js";

const SIGMAS_95 = 1.96;
const BADGE_PX = 11;

// The opacity of a region. One whose `size` is over 1 is thinner, so that the map shows through.
const wash = (strong, size) => (strong ? 0.32 : 0.14) / Math.min(Math.max(size, 1), 3);

export function drawMarks(pen, scene) {
  const sources = scene.line.sources.toReversed(); // the most confident on top
  const spots = sources.map((source) => {
    if (source.active) drawBearings(pen, scene, source);
    return source.position ? drawPlace(pen, scene, source) : drawDirection(pen, scene, source);
  });
  drawRobot(pen, scene);
  for (const place of scene.layout.truth) pen.circle(place, 8, { stroke: INK.good, width: 2, halo: true });
  drawMicrophones(pen, scene);
  sources.forEach((source, index) => spots[index].forEach((spot) => drawBadge(pen, source, spot, scene.line)));
  for (const { name, centre } of scene.layout.arrays) {
    const [[x, y], middle] = [scene.fromRig(centre), scene.fromRig(scene.middle)];
    const outwards = scene.layout.arrays.length > 1 ? Math.atan2(y - middle[1], x - middle[0]) : -Math.PI / 2;
    pen.label(name, [x, y], INK.text, outwards);
  }
}

// The origin, from which azimuths are measured. With poses, it is the robot.
function drawRobot(pen, scene) {
  const { scale } = pen.camera;
  const pixels = (...points) => points.map(([x, y]) => scene.fromRig([x / scale, y / scale]));
  if (scene.line.pose) {
    pen.line(scene.path.map(({ place }) => place), { stroke: INK.faint, width: 2, alpha: 0.7 });
    pen.line(pixels([34, 0], [-18, 18], [-10, 0], [-18, -18]), { fill: "#55668a", stroke: INK.faint, width: 1.5 }, true);
    pen.keepClear(scene.fromRig([0, 0]), 20);
  } else {
    for (const arm of [pixels([-7, 0], [7, 0]), pixels([0, -7], [0, 7])]) pen.line(arm, { stroke: INK.faint, width: 1.5 });
  }
}

function drawMicrophones(pen, scene) {
  const radius = Math.min(Math.max(0.012 * pen.camera.scale, 2.5), 5);
  const mics = scene.layout.arrays.flatMap((array) =>
    array.mics.map((mic, index) => ({ place: scene.fromRig(mic), faulty: scene.faultOf(array, index) })));
  for (const { place } of mics) {
    pen.circle(place, radius + 2, { fill: INK.dark });
    pen.keepClear(place, radius + 2);
  }
  for (const { place } of mics) pen.circle(place, radius, { fill: INK.text });
  for (const { place, faulty } of mics) if (faulty) pen.circle(place, radius, { fill: INK.bad });
}

function drawBearings(pen, scene, { id, bearings, position }) {
  for (const { name, centre } of scene.layout.arrays) {
    const bearing = named(bearings, name);
    if (bearing === undefined) continue;
    const from = scene.fromRig(centre);
    const metres = position
      ? Math.hypot(position[0] - from[0], position[1] - from[1]) + 45 / pen.camera.scale
      : pen.camera.reachFrom(from);
    const to = along(from, bearing + scene.pose.yaw_deg, metres);
    pen.line([from, to], { stroke: colourOf(id), width: 1.5, dash: [6, 5], halo: true });
  }
}

// This and drawDirection return where the source's badges go.
function drawPlace(pen, scene, { id, active, position, covariance }) {
  const [colour, { scale }] = [colourOf(id), pen.camera];
  const trail = scene.trails.get(id);
  for (let index = 1; index < trail.length; index++) {
    const alpha = 0.85 * (1 - (scene.line.t - trail[index].t) / TRAIL_S);
    pen.line([trail[index - 1].place, trail[index].place], { stroke: colour, width: 2.5, alpha });
  }
  const { major, minor, angle } = ellipseOf(covariance);
  const region = [position, major * scale, minor * scale, angle];
  pen.ellipse(...region, { fill: colour, alpha: wash(active, (minor * scale) / 30) });
  pen.ellipse(...region, { stroke: colour, width: 1.5, dash: active ? [] : [3, 3], halo: true });
  pen.circle(position, 4, { fill: active ? colour : INK.dark, stroke: active ? INK.dark : colour, width: 1.5 });
  pen.keepClear(position, 8);
  // Beside the place, so as not to hide a small ellipse.
  return [{ place: along(position, 90, 25 / scale), words: active ? "" : "held" }];
}

function drawDirection(pen, scene, { id, active, azimuth_deg, azimuth_std_deg, mirror_deg }) {
  const [colour, origin] = [colourOf(id), scene.fromRig([0, 0])];
  const half = Math.min(radians(SIGMAS_95 * azimuth_std_deg), Math.PI);
  return [azimuth_deg, mirror_deg].flatMap((azimuth, isMirror) => {
    if (azimuth === null) return [];
    const alpha = (active ? 1 : 0.5) * (isMirror ? 0.5 : 1);
    pen.sector(origin, radians(azimuth) - half, radians(azimuth) + half, { fill: colour, alpha: wash(active && !isMirror, half / 0.2) });
    pen.line([origin, along(origin, azimuth, pen.camera.reachFrom(origin))], { stroke: colour, width: 2, alpha });
    const words = isMirror ? "mirror" : active ? "" : "held";
    return [{ place: nearEdge(pen.camera, origin, azimuth), words, faint: isMirror }];
  });
}

// A direction has no range, so its badge goes where it leaves the screen.
function nearEdge(camera, origin, azimuthDeg) {
  const [heading, inset] = [along([0, 0], azimuthDeg, 1), 52 / camera.scale];
  const exits = camera.visible.map(([low, high], axis) =>
    heading[axis] ? ((heading[axis] > 0 ? high - inset : low + inset) - origin[axis]) / heading[axis] : Infinity);
  return along(origin, azimuthDeg, Math.max(Math.min(...exits), inset / 2));
}

function drawBadge(pen, source, { place, words, faint }, { speaker }) {
  const { id, active } = source;
  const [colour, solid] = [colourOf(id), active && !faint];
  const width = Math.max(BADGE_PX, 5 * String(id).length + 2);
  pen.ellipse(place, width, BADGE_PX, 0, { fill: solid ? colour : INK.dark, stroke: solid ? INK.dark : colour, width: 1.5 });
  const [x, y] = pen.camera.toScreen(place);
  pen.text(String(id), [x, y + 0.5], { colour: solid ? INK.dark : colour, bold: true });
  const ringed = id === speaker && !faint;
  if (ringed) pen.ellipse(place, width + 4, BADGE_PX + 4, 0, { stroke: INK.text, width: 2 });
  pen.keepClear(place, width + (ringed ? 5 : 1));
  const label = words || (isNoise(source) && "not a voice");
  if (label) pen.label(label, place, colour, 0);
}
