// Drawing one frame. Places are in metres on the plan, and sizes in CSS pixels.

export const INK = { text: "#e8edf5", faint: "#97a5ba", dark: "#0b0f17", good: "#4ade80", bad: "#ff7a7a" };
const LONGEST_LABEL = 20;

export class Pen {
  #taken = []; // boxes that labels keep clear of

  constructor(canvas, camera) {
    this.camera = camera;
    this.context = canvas.getContext("2d");
    // The very pixels that the canvas covers: one more or less would blur it all.
    const box = canvas.getBoundingClientRect();
    const pixels = (from, to) => Math.round(to * devicePixelRatio) - Math.round(from * devicePixelRatio);
    const [width, height] = [pixels(box.left, box.right), pixels(box.top, box.bottom)];
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.context.clearRect(0, 0, width / devicePixelRatio + 1, height / devicePixelRatio + 1);
    Object.assign(this.context, { lineJoin: "round", textBaseline: "middle" });
  }

  withinPlot(draw) {
    const { left, top, right, bottom } = this.camera.plot;
    this.context.save();
    this.context.beginPath();
    this.context.rect(left, top, right - left, bottom - top);
    this.context.clip();
    draw();
    this.context.restore();
  }

  line(places, style, closed = false) {
    this.pixelLine(places.map((place) => this.camera.toScreen(place)), style, closed);
  }

  pixelLine(points, style, closed = false) {
    this.context.beginPath();
    for (const point of points) this.context.lineTo(...point);
    if (closed) this.context.closePath();
    this.#finish(style);
  }

  circle(place, radius, style) {
    this.ellipse(place, radius, radius, 0, style);
  }

  ellipse(place, major, minor, angle, style) {
    this.context.beginPath();
    this.context.ellipse(...this.camera.toScreen(place), major, minor, -angle, 0, 2 * Math.PI);
    this.#finish(style);
  }

  // Counter-clockwise from one azimuth to the other, out to the edge of the screen.
  sector(place, fromRadians, toRadians, style) {
    const apex = this.camera.toScreen(place);
    this.context.beginPath();
    this.context.moveTo(...apex);
    this.context.arc(...apex, this.camera.reachFrom(place) * this.camera.scale, -fromRadians, -toRadians, true);
    this.context.closePath();
    this.#finish(style);
  }

  text(words, [x, y], { colour = INK.faint, align = "center", bold = false, halo = false } = {}) {
    const { context } = this;
    Object.assign(context, { font: font(bold), textAlign: align, fillStyle: colour, globalAlpha: 1 });
    if (halo) {
      Object.assign(context, { strokeStyle: INK.dark, lineWidth: 3 });
      context.setLineDash([]);
      context.strokeText(words, x, y);
    }
    context.fillText(words, x, y);
  }

  keepClear(place, radius) {
    const [x, y] = this.camera.toScreen(place);
    this.#taken.push([x, y, radius, radius]);
  }

  // Words as near to `place` as there is room, on the side `angle` (radians) if that is free.
  label(words, place, colour, angle = Math.PI / 4) {
    const [x, y] = this.camera.toScreen(place);
    const { left, top, right, bottom } = this.camera.plot;
    if (x < left || x > right || y < top || y > bottom) return;
    const letters = [...words];
    if (letters.length > LONGEST_LABEL) words = `${letters.slice(0, LONGEST_LABEL - 1).join("")}…`;
    this.context.font = font(true);
    const [halfWidth, halfHeight] = [this.context.measureText(words).width / 2 + 2, 8];
    for (const gap of [10, 18, 30, 46]) {
      for (const eighths of [0, 1, -1, 2, -2, 3, -3, 4]) {
        const [cos, sin] = [Math.cos, Math.sin].map((part) => part(angle + (eighths * Math.PI) / 4));
        const [u, v] = [x + cos * (gap + halfWidth), y - sin * (gap + halfHeight)];
        const outside = u - halfWidth < left || u + halfWidth > right || v - halfHeight < top || v + halfHeight > bottom;
        const overlaps = ([x, y, w, h]) => Math.abs(u - x) < halfWidth + w && Math.abs(v - y) < halfHeight + h;
        if (outside || this.#taken.some(overlaps)) continue;
        this.#taken.push([u, v, halfWidth, halfHeight]);
        if (gap > 18) this.pixelLine([[x, y], [x + cos * gap, y - sin * gap]], { stroke: colour, alpha: 0.5 });
        this.text(words, [u, v], { colour, bold: true, halo: true });
        return;
      }
    }
  }

  #finish({ fill, stroke, width = 1, dash = [], alpha = 1, halo = false }) {
    const { context } = this;
    context.globalAlpha = alpha;
    if (fill) Object.assign(context, { fillStyle: fill }).fill();
    if (stroke) {
      context.setLineDash(dash);
      if (halo) Object.assign(context, { strokeStyle: `${INK.dark}99`, lineWidth: width + 2 }).stroke();
      Object.assign(context, { strokeStyle: stroke, lineWidth: width }).stroke();
    }
  }
}

const font = (bold) => `${bold ? "bold " : ""}12px system-ui, sans-serif`;
