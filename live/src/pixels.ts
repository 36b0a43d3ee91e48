// Images as numbers, and the package's operations on them: resizing, the DCT and patches.

/** Red, green and blue from 0 to 1, laid out as a tensor (3, height, width) is. */
export type Planes = { data: Float32Array; height: number; width: number };

/** A sparse matrix. Each output is a weighted sum of the inputs from `start` on. */
type Filter = { start: number; weights: Float32Array }[];

export const range = (count: number) => Array.from({ length: count }, (_, i) => i);
export const clamp = (x: number, low: number, high: number) => Math.min(Math.max(x, low), high);
export const argmax = (values: number[]) => values.indexOf(Math.max(...values));

export function softmax(scores: number[]): number[] {
  const top = Math.max(...scores);
  const weights = scores.map((score) => Math.exp(score - top));
  const total = weights.reduce((a, b) => a + b);
  return weights.map((weight) => weight / total);
}

/** Filter each row, and transpose. Doing so twice filters both ways. */
function pass({ data, height, width }: Planes, filter: Filter): Planes {
  const out = new Float32Array(3 * filter.length * height);
  for (let line = 0; line < 3 * height; line++) {
    const first = Math.floor(line / height) * filter.length * height + (line % height);
    for (let k = 0; k < filter.length; k++) {
      const { start, weights } = filter[k];
      let sum = 0;
      for (let i = 0; i < weights.length; i++) sum += weights[i] * data[line * width + start + i];
      out[first + k * height] = sum;
    }
  }
  return { data: out, height: filter.length, width: height };
}

function tent(from: number, to: number): Filter {
  const reach = Math.max(1, from / to);
  return range(to).map((k) => {
    const centre = ((k + 0.5) * from) / to;
    const start = Math.max(0, Math.round(centre - reach));
    const count = Math.min(from, Math.round(centre + reach)) - start;
    const raw = range(count).map((i) => 1 - Math.abs(start + i + 0.5 - centre) / reach);
    const total = raw.reduce((a, b) => a + b);
    return { start, weights: Float32Array.from(raw, (weight) => weight / total) };
  });
}

function toBytes(planes: Planes): Planes {
  return { ...planes, data: planes.data.map((x) => Math.round(255 * x + 1e-4) / 255) };
}

/** Bilinear with antialiasing, rounded after each axis as PyTorch and Pillow round bytes. */
export function stretch(planes: Planes, height: number, width: number): Planes {
  const across = toBytes(pass(planes, tent(planes.width, width)));
  return toBytes(pass(across, tent(planes.height, height)));
}

/** Resize so that the longer side is `size`. */
export function resize(planes: Planes, size: number): Planes {
  const scaled = (side: number) => {
    const exact = (side * size) / Math.max(planes.height, planes.width);
    return Math.max(1, Math.round(exact) - Number(exact % 2 === 0.5)); // as Python rounds halves
  };
  return stretch(planes, scaled(planes.height), scaled(planes.width));
}

export function toGrey(planes: Planes): Planes {
  const { data } = planes;
  const area = data.length / 3;
  const grey = (i: number) => 0.299 * data[i] + 0.587 * data[area + i] + 0.114 * data[2 * area + i];
  return toBytes({ ...planes, data: data.map((_, i) => grey(i % area)) });
}

const wave = (u: number, i: number, n: number) =>
  Math.cos(((2 * i + 1) * u * Math.PI) / (2 * n)) * (u ? Math.SQRT2 : 1);

function dense(outputs: number, inputs: number, weight: (k: number, i: number) => number): Filter {
  const row = (k: number) => Float32Array.from(range(inputs), (i) => weight(k, i));
  return range(outputs).map((k) => ({ start: 0, weights: row(k) }));
}

/** The lowest `count` frequencies each way, scaled so that the first is the mean. */
export function dct(planes: Planes, count: number): Planes {
  const basis = (n: number) => dense(count, n, (u, i) => (u < n ? wave(u, i, n) / n : 0));
  return pass(pass(planes, basis(planes.width)), basis(planes.height));
}

/** The square image that has this square spectrum. */
export function idct(spectrum: Planes): Planes {
  const n = spectrum.width;
  const basis = dense(n, n, (i, u) => wave(u, i, n));
  return pass(pass(spectrum, basis), basis);
}

/** A window of `side` pixels, averaged in blocks down to `patch`. Beyond the edge is black. */
export function cut(from: Planes, top: number, left: number, side: number, patch = side): Planes {
  const data = new Float32Array(3 * patch * patch);
  const block = side / patch;
  for (let channel = 0; channel < 3; channel++) {
    for (let row = Math.max(top, 0); row < Math.min(top + side, from.height); row++) {
      const line = (channel * patch + Math.floor((row - top) / block)) * patch;
      for (let col = Math.max(left, 0); col < Math.min(left + side, from.width); col++) {
        const pixel = from.data[(channel * from.height + row) * from.width + col];
        data[line + Math.floor((col - left) / block)] += pixel / block ** 2;
      }
    }
  }
  return { data, height: patch, width: patch };
}

/** A square of any `side`, resized to `size`, as the package's `Regions.square`. Beyond is grey. */
export function square(
  from: Planes,
  top: number,
  left: number,
  side: number,
  size: number,
): Planes {
  const span = (at: number, limit: number) => {
    const start = clamp(Math.round(at), 0, limit - 1);
    const end = clamp(Math.round(at + side), start + 1, limit);
    const [first, last] = [start, end].map((x) =>
      clamp(Math.round(((x - at) * size) / side), 0, size),
    );
    return { start, length: end - start, first, count: last - first };
  };
  const [rows, cols] = [span(top, from.height), span(left, from.width)];
  const data = new Float32Array(3 * size * size).fill(0.5);
  const part = new Float32Array(3 * rows.length * cols.length);
  for (let line = 0; line < 3 * rows.length; line++) {
    const row = Math.floor(line / rows.length) * from.height + rows.start + (line % rows.length);
    const start = row * from.width + cols.start;
    part.set(from.data.subarray(start, start + cols.length), line * cols.length);
  }
  const small = stretch(
    { data: part, height: rows.length, width: cols.length },
    rows.count,
    cols.count,
  );
  for (let line = 0; line < 3 * rows.count; line++) {
    const row = Math.floor(line / rows.count) * size + rows.first + (line % rows.count);
    data.set(
      small.data.subarray(line * cols.count, (line + 1) * cols.count),
      row * size + cols.first,
    );
  }
  return { data, height: size, width: size };
}

/** The positions of the `count` largest values, largest first. */
export const largest = (values: number[], count: number) =>
  range(values.length)
    .sort((a, b) => values[b] - values[a])
    .slice(0, count);
