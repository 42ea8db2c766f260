// Which part of the plan is on screen: x to the right, y up, at one scale.

const MARGIN = { left: 44, right: 1, top: 1, bottom: 28 }; // room for the axes' numbers
const PADDING_PX = 30;
const ZOOMS = [1 / 8, 128];
const LEASH_M = 1; // how far the robot goes before the plan follows

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export class Camera {
  #zoom = 1;
  #pan = [0, 0];
  #followed = null;
  #seen = []; // sources that fell outside the plan, which then stays that large

  constructor(canvas, changed) {
    this.canvas = canvas;
    this.changed = changed;
    new ResizeObserver(changed).observe(canvas);
    let last = null;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      last = event;
    };
    canvas.onlostpointercapture = () => (last = null);
    canvas.onpointermove = (event) => {
      if (!last || !this.scale) return;
      this.#pan[0] -= (event.clientX - last.clientX) / this.scale;
      this.#pan[1] += (event.clientY - last.clientY) / this.scale;
      last = event;
      changed();
    };
  }

  zoomBy(factor) {
    this.#zoom = clamp(this.#zoom * factor, ...ZOOMS);
    this.canvas.classList.toggle("zoomed", this.#zoom !== 1);
    this.changed();
  }

  fit() {
    this.#pan = [0, 0];
    this.#seen = [];
    this.zoomBy(1 / this.#zoom);
  }

  // Settle `plot`, `scale` and `centre` for this frame.
  frame(scene) {
    const { left, top } = MARGIN;
    const [right, bottom] = [this.canvas.clientWidth - MARGIN.right, this.canvas.clientHeight - MARGIN.bottom];
    this.plot = { left, top, right, bottom };
    const [[west, east], [south, north]] = this.#bounds(scene);
    const room = (pixels) => Math.max(pixels - 2 * Math.min(PADDING_PX, pixels / 16), 1);
    this.scale = this.#zoom * Math.min(room(right - left) / (east - west), room(bottom - top) / (north - south));
    // Zooming in closes on the microphones.
    const rig = scene.fromRig(scene.middle);
    this.centre = [(west + east) / 2, (south + north) / 2].map(
      (middle, axis) => rig[axis] + (middle - rig[axis]) / Math.max(this.#zoom, 1) + this.#pan[axis]);
  }

  toScreen([x, y]) {
    const { plot, centre, scale } = this;
    return [
      (plot.left + plot.right) / 2 + (x - centre[0]) * scale,
      (plot.top + plot.bottom) / 2 - (y - centre[1]) * scale,
    ];
  }

  // The lowest and highest x, then y, on screen.
  get visible() {
    const { plot, centre, scale } = this;
    return [plot.right - plot.left, plot.bottom - plot.top].map(
      (pixels, axis) => [centre[axis] - pixels / scale / 2, centre[axis] + pixels / scale / 2]);
  }

  // Enough metres for a ray from `place` to cross the screen.
  reachFrom([x, y]) {
    const [[west, east], [south, north]] = this.visible;
    return Math.hypot(x - this.centre[0], y - this.centre[1]) + Math.hypot(east - west, north - south);
  }

  #bounds(scene) {
    const [west, east, south, north] = scene.layout.extent;
    let [anchor, places] = [[0, 0], [[west, south], [east, north], ...scene.mics]];
    if (scene.line.pose) {
      // A square about the robot keeps its size as the robot turns.
      const reach = Math.max(...places.flatMap(([x, y]) => [Math.abs(x), Math.abs(y)]));
      anchor = scene.fromRig([0, 0]).map((now, axis) =>
        clamp(this.#followed?.[axis] ?? now, now - LEASH_M, now + LEASH_M));
      places = [[-reach, -reach], [reach, reach]];
    }
    this.#followed = scene.line.pose ? anchor : null;
    const sources = scene.line.sources.filter((source) => source.position);
    const offsets = sources.filter((source) => source.active)
      .map(({ position }) => anchor.map((value, axis) => position[axis] - value));
    const all = [...places, ...offsets, ...(sources.length ? this.#seen : [])];
    this.#seen = [Math.min, Math.max].map((pick) => [0, 1].map((axis) => pick(...all.map((place) => place[axis]))));
    return anchor.map((value, axis) => this.#seen.map((corner) => corner[axis] + value));
  }
}
