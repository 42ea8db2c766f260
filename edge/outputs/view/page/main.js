// Events from the daemon change the scene, and the newest scene is drawn at the next frame.

import { drawAxes, drawFloor } from "./backdrop.js";
import { Camera } from "./camera.js";
import { follow } from "./feed.js";
import { drawMarks } from "./marks.js";
import { showLink, showPanels } from "./panels.js";
import { Pen } from "./pen.js";
import { Scene } from "./scene.js";

const canvas = document.querySelector("canvas");
export const scene = new Scene();
export const camera = new Camera(canvas, redraw);
let due = false;

function redraw() {
  if (!due && scene.line) {
    due = true;
    requestAnimationFrame(draw);
  }
}

function draw() {
  due = false;
  showPanels(scene); // first, because the legend's height decides the plan's
  camera.frame(scene);
  const pen = new Pen(canvas, camera);
  pen.withinPlot(() => {
    drawFloor(pen, scene);
    drawMarks(pen, scene);
  });
  drawAxes(pen);
  canvas.dataset.t = scene.line.t;
}

document.getElementById("closer").onclick = () => camera.zoomBy(2);
document.getElementById("further").onclick = () => camera.zoomBy(1 / 2);
document.getElementById("fit").onclick = () => camera.fit();

follow({
  layout: (layout) => scene.setLayout(layout),
  step(step) {
    scene.add(step);
    showLink(true);
    redraw();
  },
  lost: () => showLink(false),
});
