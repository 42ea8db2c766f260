// The arrays' scores, remembered for a moment and laid on an image in the rig's frame.
// A cell is as likely as the best height for a mouth there, by the mean over the arrays.

const MEMORY = { seconds: 0.6, turnDeg: 6, metres: 0.3 };
const REACH_M = 6; // past the microphones, where the rig names no area
const LOOKUPS = 1.2e6; // in one frame, which sets the resolution
const [FEW_CELLS, MOST_CELLS] = [140 * 140, 200 * 200];
const LAYERS = [4, 14]; // heights that are tried, at least and at most
const RAMP = [[18, 44, 96], [22, 64, 138], [27, 96, 186], [40, 148, 224], [120, 216, 250]];

const PALETTE = Uint8ClampedArray.from({ length: 256 * 4 }, (_, index) => {
  const [level, channel] = [(index >> 2) / 255, index & 3];
  const at = level ** 2.2 * (RAMP.length - 1); // scores have broad skirts
  if (channel === 3) return 255 * Math.min(1.6 * at, 1);
  const low = Math.min(Math.floor(at), RAMP.length - 2);
  return RAMP[low][channel] + (at - low) * (RAMP[low + 1][channel] - RAMP[low][channel]);
});

const observedAxes = (grid) => [0, 1, 2].filter((axis) => grid.shape[axis] > 1);

// For each of `places` (x, y, z, x, ...), the grid's points around it and their weights.
function interpolation(grid, places) {
  const { origin, axes, corner, spacing, shape } = grid;
  const observed = observedAxes(grid);
  const taps = 2 ** observed.length;
  const strides = [shape[1] * shape[2], shape[2], 1];
  const pointAt = new Int32Array(shape[0] * strides[0]).fill(-1);
  grid.cells.forEach((cell, point) => (pointAt[cell] = point));
  const points = new Uint32Array((places.length / 3) * taps);
  const weights = new Float32Array(points.length);
  const at = [0, 0, 0];
  for (let place = 0, first = 0; place < places.length; place += 3, first += taps) {
    const x = places[place] - origin[0], y = places[place + 1] - origin[1], z = places[place + 2] - origin[2];
    const length = grid.kind === "place" ? 1 : Math.sqrt(x * x + y * y + z * z) + 1e-9;
    for (const axis of observed) {
      const row = axes[axis];
      at[axis] = ((row[0] * x + row[1] * y + row[2] * z) / length - corner[axis]) / spacing;
    }
    let total = 0;
    for (let tap = 0; tap < taps; tap++) {
      let cell = 0, weight = 1;
      for (let bit = 0; bit < observed.length; bit++) {
        const axis = observed[bit];
        const index = Math.floor(at[axis]) + ((tap >> bit) & 1);
        weight *= index >= 0 && index < shape[axis] ? 1 - Math.abs(at[axis] - index) : 0;
        cell += index * strides[axis];
      }
      if (weight > 0 && pointAt[cell] >= 0) {
        points[first + tap] = pointAt[cell];
        total += weights[first + tap] = weight;
      }
    }
    for (let tap = 0; tap < taps && total > 0; tap++) weights[first + tap] /= total;
  }
  return { taps, points, weights, scores: new Float32Array(grid.cells.length) };
}

export class Likelihood {
  image = document.createElement("canvas");
  #heard = 0; // the remembered steps' chances, summed
  #stale = true;

  constructor({ area, heights: [lowest, highest], grids }, mics) {
    const spans = [0, 1].map((axis) => {
      const values = mics.map((mic) => mic[axis]);
      return [Math.min(...values), Math.max(...values)];
    });
    this.bounds = spans.map(([low, high], axis) => area[axis] ?? [low - REACH_M, high + REACH_M]);
    const [[west, east], [south, north]] = this.bounds;
    const taps = grids.reduce((sum, grid) => sum + 2 ** observedAxes(grid).length, 0);
    const level = lowest === highest || grids.every((grid) => grid.kind === "place");
    const affordable = Math.round(LOOKUPS / (taps * FEW_CELLS));
    this.layers = level ? 1 : Math.min(Math.max(affordable, LAYERS[0]), LAYERS[1]);
    const cells = Math.min(LOOKUPS / (taps * this.layers), MOST_CELLS);
    const cellM = Math.sqrt(((east - west) * (north - south)) / cells);
    const columns = (this.image.width = Math.ceil((east - west) / cellM));
    const rows = (this.image.height = Math.ceil((north - south) / cellM));

    const places = new Float64Array(3 * rows * columns * this.layers);
    this.veil = new Float32Array(rows * columns); // an edge that is not a wall fades out
    for (let cell = 0; cell < rows * columns; cell++) {
      const x = west + (((cell % columns) + 0.5) * (east - west)) / columns;
      const y = south + ((Math.floor(cell / columns) + 0.5) * (north - south)) / rows;
      const past = [x, y].map((value, axis) =>
        area[axis] ? 0 : Math.max(spans[axis][0] - value, value - spans[axis][1], 0));
      this.veil[cell] = Math.max(Math.min((REACH_M - Math.hypot(...past)) / 2, 1), 0);
      for (let layer = 0; layer < this.layers; layer++) {
        const z = lowest + ((highest - lowest) * layer) / Math.max(this.layers - 1, 1);
        places.set([x, y, z], 3 * (cell * this.layers + layer));
      }
    }
    this.grids = grids.map((grid) => interpolation(grid, places));
    this.sums = new Float32Array(places.length / 3);
    this.pixels = new ImageData(columns, rows);
  }

  // Old scores are in the rig's old frame, so motion fades them as time does.
  fade(seconds, turnDeg, metres) {
    const kept = Math.exp(-seconds / MEMORY.seconds - turnDeg / MEMORY.turnDeg - metres / MEMORY.metres);
    this.#heard *= kept;
    for (const { scores } of this.grids) {
      for (let point = 0; point < scores.length; point++) scores[point] *= kept;
    }
  }

  add(chance, scoresByGrid) {
    for (const [grid, base64] of scoresByGrid) {
      const [bytes, { scores }] = [atob(base64), this.grids[grid]];
      for (let point = 0; point < scores.length; point++) scores[point] += chance * bytes.charCodeAt(point);
    }
    this.#heard += chance;
    this.#stale ||= chance > 0;
  }

  get opacity() {
    return Math.min(this.#heard, 1);
  }

  // Fading scales all scores alike, so only new ones change the image.
  paint() {
    if (!this.#stale) return this.image;
    this.#stale = false;
    const { sums, layers, veil, pixels: { data } } = this;
    sums.fill(0);
    for (const { taps, points, weights, scores } of this.grids) {
      for (let place = 0, tap = 0; place < sums.length; place++) {
        let sum = 0;
        for (const end = tap + taps; tap < end; tap++) sum += weights[tap] * scores[points[tap]];
        sums[place] += sum;
      }
    }
    let peak = 1e-9;
    for (let place = 0; place < sums.length; place++) if (sums[place] > peak) peak = sums[place];
    for (let cell = 0; cell < veil.length; cell++) {
      let best = 0;
      for (let layer = 0; layer < layers; layer++) best = Math.max(best, sums[cell * layers + layer]);
      const colour = 4 * Math.round((255 * best) / peak);
      for (let channel = 0; channel < 3; channel++) data[4 * cell + channel] = PALETTE[colour + channel];
      data[4 * cell + 3] = PALETTE[colour + 3] * veil[cell];
    }
    this.image.getContext("2d").putImageData(this.pixels, 0, 0);
    return this.image;
  }
}
