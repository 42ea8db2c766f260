// The words and meters around the plan. All text goes in as text, never as markup.

import { colourOf, ellipseOf, isNoise } from "./scene.js";

const QUIET_DB = -80; // an empty meter
const LATE_S = 0.25;
const RECENT_S = 10;

const byId = (id) => document.getElementById(id);
const fixed = (value, digits) => (+value.toFixed(digits)).toFixed(digits).replace("-", "−");

function write(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Keep one copy of a template in `list` for each item, and fill it.
function fill(list, template, items, show) {
  while (list.children.length > items.length) list.lastElementChild.remove();
  while (list.children.length < items.length) list.append(byId(template).content.cloneNode(true));
  items.forEach((item, index) => show(list.children[index], item, index));
}

export function showLink(live) {
  document.body.dataset.link = live ? "live" : "lost";
  write(byId("link"), live ? "Live" : "Reconnecting");
  byId("notice").hidden = live;
}

export function showPanels(scene) {
  const { line, layout } = scene;
  write(byId("frame"), `Seen from above, in the ${line.pose ? "fixed" : "rig's"} frame`);
  byId("silence").hidden = line.sources.length > 0;
  fill(byId("sources"), "source", line.sources.toSorted((a, b) => a.id - b.id), (row, source) => showSource(row, source, line));
  fill(byId("arrays"), "array", layout.arrays, (row, array) => showLevels(row, array, scene));
  showHealth(scene);

  // A key stays once it is needed, so that the plan does not keep changing size.
  const keys = {
    place: line.sources.some((source) => source.position),
    beam: line.sources.some((source) => !source.position),
    mirror: line.sources.some((source) => source.mirror_deg !== null),
    speaker: line.speaker !== null,
    robot: line.pose,
    mask: layout.masks_deg.length,
    truth: layout.truth.length,
  };
  for (const [name, needed] of Object.entries(keys)) if (needed) byId(`key-${name}`).hidden = false;
}

function showSource(row, source, { speaker }) {
  const { position, azimuth_deg, mirror_deg, elevation_deg, speech } = source;
  const [id, where, state, detail] = row.children;
  const azimuth = `${fixed(azimuth_deg, 0)}° ± ${fixed(source.azimuth_std_deg, 1)}°`;
  const details = [
    position ? `within ${fixed(ellipseOf(source.covariance).major, 2)} m` : "range unknown",
    position && `azimuth ${fixed(azimuth_deg, 0)}°`,
    mirror_deg !== null && `or ${fixed(mirror_deg, 0)}° (mirror)`,
    elevation_deg !== null && `elevation ${fixed(elevation_deg, 0)}°`,
    `${fixed(100 * source.confidence, 0)}% sure`,
    speech !== null && (isNoise(source) ? "not a voice" : "a voice"),
    `${fixed(source.level_db, 0)} dBFS`,
    !source.active && `silent for ${fixed(source.silent_s, 0)} s`,
  ];
  row.style.setProperty("--source", colourOf(source.id));
  row.classList.toggle("held", !source.active);
  row.title = source.active ? "Heard now" : "Quiet for now, and remembered";
  write(id, String(source.id));
  write(where, position ? `x ${fixed(position[0], 2)}, y ${fixed(position[1], 2)} m` : `azimuth ${azimuth}`);
  write(state, source.active ? (source.id === speaker ? "speaker" : "active") : "held");
  write(detail, details.filter(Boolean).map((words) => words.replaceAll(" ", "\u00a0")).join(" · "));
}

function showLevels(row, array, scene) {
  const [name, level, meters] = row.children;
  const levels = array.channels.map((channel) => scene.levelsDb[channel]);
  row.classList.toggle("wide", levels.length > 8);
  write(name, array.name);
  write(level, levels.includes(null) ? "no audio" : fixed(Math.max(...levels), 0));
  fill(meters, "meter", levels, (meter, decibels, mic) => {
    const share = Math.min(Math.max(1 - (decibels ?? QUIET_DB) / QUIET_DB, 0), 1);
    meter.firstChild.style.transform = `scaleY(${share})`;
    meter.classList.toggle("faulty", decibels === null || Boolean(scene.faultOf(array, mic)));
    meter.title = `Microphone ${mic}, channel ${array.channels[mic]}`;
    meter.ariaValueNow = decibels;
  });
}

function showHealth(scene) {
  const { t, pose, health } = scene.line;
  const faults = scene.layout.arrays.flatMap((array) =>
    array.mics.map((_, mic) => {
      const fault = scene.faultOf(array, mic);
      return fault && `Microphone ${mic} of “${array.name}” is ${fault}, and is left out.`;
    }));
  const troubles = [
    ...health.lost_devices.map((device) => `${device} gives no audio. Check its cable.`),
    ...faults,
    health.stale_poses && "Poses have stopped, so the robot's place is a guess. Check its odometry.",
    ...health.failing_outputs.map((name) => `The output “${name}” is losing data.`),
    t < scene.droppedAt + RECENT_S && "Some audio was dropped just now.",
    health.lag_s > LATE_S && "Processing is behind the audio. The computer is too busy.",
  ].filter(Boolean);
  byId("well").hidden = troubles.length > 0;
  fill(byId("troubles"), "trouble", troubles, write);

  const facts = [
    ["Listening for", `${Math.floor(t / 60)} min ${Math.floor(t % 60)} s`],
    health.lag_s !== null && ["Processing delay", `${fixed(1000 * health.lag_s, 0)} ms`],
    ["Audio dropped", `${fixed(health.dropped_s, 1)} s, ${health.overruns} overrun${health.overruns === 1 ? "" : "s"}`],
    pose && ["Robot", `x ${fixed(pose.x, 2)}, y ${fixed(pose.y, 2)} m, yaw ${fixed(pose.yaw_deg, 0)}°`],
  ].filter(Boolean);
  fill(byId("facts"), "fact", facts, (row, cells) => cells.forEach((text, index) => write(row.children[index], text)));
}
