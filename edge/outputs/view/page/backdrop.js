// What the marks are drawn on: the area, the likelihood, masks, and a grid with its axes.

import { INK } from "./pen.js";
import { radians } from "./scene.js";

const TICK_PX = 48;

export function drawFloor(pen, scene) {
  const { context, camera } = pen;
  const { likelihood, layout, pose } = scene;
  const [[west, east], [south, north]] = likelihood.bounds;
  const origin = scene.fromRig([0, 0]);
  const reach = camera.reachFrom(origin);
  const [xs, ys] = layout.area.map((range) => range ?? [-reach, reach]);
  const corners = [[xs[0], ys[0]], [xs[1], ys[0]], [xs[1], ys[1]], [xs[0], ys[1]]].map((place) => scene.fromRig(place));
  pen.line(corners, { fill: "#0a1220" }, true);

  if (likelihood.opacity > 0.01) {
    context.save();
    context.translate(...camera.toScreen(origin));
    context.scale(camera.scale, -camera.scale);
    context.rotate(radians(pose.yaw_deg));
    context.globalAlpha = likelihood.opacity;
    context.drawImage(likelihood.paint(), west, south, east - west, north - south);
    context.restore();
  }

  for (const [from, to] of layout.masks_deg) {
    const start = radians(from + pose.yaw_deg);
    pen.sector(origin, start, start + radians((((to - from) % 360) + 360) % 360), { fill: "#4a566a", alpha: 0.4 });
  }
  const [seenX, seenY] = camera.visible;
  const grid = { stroke: INK.faint, alpha: 0.13 };
  for (const x of ticks(camera, 0)) pen.line(seenY.map((y) => [x, y]), grid);
  for (const y of ticks(camera, 1)) pen.line(seenX.map((x) => [x, y]), grid);
  pen.line(corners, { stroke: "#55668a", width: 1.5 }, true);
}

export function drawAxes(pen) {
  const { camera } = pen;
  const { left, top, right, bottom } = camera.plot;
  const number = (metres) => String(+metres.toFixed(3)).replace("-", "−");
  pen.pixelLine([[left, top], [left, bottom], [right, bottom]], { stroke: "#243044" });
  for (const value of ticks(camera, 0)) {
    const [x] = camera.toScreen([value, 0]);
    if (x < right - 58) pen.text(number(value), [x, bottom + 14]);
  }
  for (const value of ticks(camera, 1)) {
    const [, y] = camera.toScreen([0, value]);
    if (y > top + 32) pen.text(number(value), [left - 7, y], { align: "right" });
  }
  const title = { colour: INK.text, align: "right" };
  pen.text("x, m", [right - 10, bottom + 14], title);
  pen.text("y, m", [left - 7, top + 15], title);

  const metres = tickSpacing(camera);
  const [x, y, end] = [left + 12, top + 17, left + 12 + metres * camera.scale];
  pen.pixelLine([[x, y - 4], [x, y], [end, y], [end, y - 4]], { stroke: INK.text, width: 1.5 });
  const words = metres < 1 ? `${number(100 * metres)} cm` : `${metres} m`;
  pen.text(words, [end + 6, y - 2], { colour: INK.text, align: "left", halo: true });
}

function tickSpacing({ scale }) {
  const decade = 10 ** Math.floor(Math.log10(TICK_PX / scale));
  return decade * [1, 2, 5, 10].find((multiple) => multiple * decade * scale >= TICK_PX);
}

function ticks(camera, axis) {
  const spacing = tickSpacing(camera);
  const [low, high] = camera.visible[axis].map((value) => value / spacing);
  return Array.from({ length: Math.floor(high) - Math.ceil(low) + 1 }, (_, n) => (Math.ceil(low) + n) * spacing);
}
