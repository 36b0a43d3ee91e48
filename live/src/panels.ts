// The model's insides after a look: its probabilities, the patch, the state and the policy.

import { blank, div, make, paint, panel, percent, show } from "./dom.js";
import type { Place } from "./eyes.js";
import type { Card } from "./files.js";
import { argmax, largest, range, softmax } from "./pixels.js";
import type { Look } from "./reader.js";

export const MANY = 20;

const followed = (probs: number[]) =>
  probs.length > MANY ? largest(probs, 5) : range(probs.length);

export class Bars {
  readonly element = div("bars");

  private names: string[] = [];

  /** Of very many classes, only the likeliest few have a bar. */
  list(classes: string[]): void {
    this.names = classes;
    const names = classes.length > MANY ? Array<string>(5).fill("…") : classes;
    const bar = (name: string) => {
      const properties = { className: "live-bar", role: "meter", ariaLabel: name };
      return make("div", properties, make("span", {}, name), make("span"));
    };
    this.element.replaceChildren(...names.map(bar));
    this.element.classList.toggle("live-many", names.length > 6);
  }

  draw(probs: number[]): void {
    const order = followed(probs);
    [...this.element.children].forEach((bar, row) => {
      const i = order[row];
      bar.ariaLabel = bar.children[0].textContent = this.names[i];
      bar.ariaValueNow = String(100 * probs[i]);
      bar.ariaValueText = bar.children[1].textContent = percent(probs[i]);
      bar.classList.toggle("live-best", i === argmax(probs));
      (bar as HTMLElement).style.setProperty("--share", String(probs[i]));
    });
  }
}

/** Each class's probability along the trail. The class that ends ahead is in colour. */
export function drawCurves(canvas: HTMLCanvasElement, trail: Look[]): void {
  const [height, width] = [96, 640];
  const pen = blank(canvas, height, width);
  const final = trail[trail.length - 1].probs;
  followed(final).forEach((label) => {
    const best = label === argmax(final);
    Object.assign(pen, { strokeStyle: best ? "#0072b2" : "#7d8f9c80", lineWidth: best ? 4 : 2 });
    pen.beginPath();
    trail.forEach(({ probs }, i) => {
      pen.lineTo((i * width) / (trail.length - 1), height - 2 - (height - 4) * probs[label]);
    });
    pen.stroke();
  });
}

/** One tile for each head's matrix, and one row of tiles for each layer. Blue is negative. */
function drawState(canvas: HTMLCanvasElement, shapes: number[][], state: Float32Array[]): number {
  let layers = state.filter((_, i) => shapes[i].length === 3);
  let [heads, rows, cols] = shapes.find((shape) => shape.length === 3) ?? [];
  const stacked = shapes.findIndex((shape) => shape.length === 5);
  if (stacked >= 0) {
    // All the layers are in one tensor. Only the first two of them are drawn, each scan in a row.
    [heads, rows, cols] = shapes[stacked].slice(2);
    const size = heads * rows * cols;
    layers = range(4).map((i) => state[stacked].subarray(i * size, (i + 1) * size));
  }
  const tiles = layers.flatMap((layer) =>
    Array.from({ length: heads }, (_, h) => layer.subarray(h * rows * cols, (h + 1) * rows * cols)),
  );
  const scales = tiles.map((tile) => Math.hypot(...tile) / Math.sqrt(tile.length) + 1e-12);
  const width = heads * cols;
  paint(canvas, layers.length * rows, width, (pixel) => {
    const [row, col] = [Math.floor(pixel / width), pixel % width];
    const tile = Math.floor(row / rows) * heads + Math.floor(col / cols);
    const x = Math.tanh(tiles[tile][(row % rows) * cols + (col % cols)] / scales[tile]);
    return x < 0 ? [1 + x, 1 + 0.55 * x, 1 + 0.3 * x] : [1 - 0.1 * x, 1 - 0.5 * x, 1 - x];
  });
  return stacked >= 0 ? state[stacked].length : layers.length * layers[0].length;
}

/** How likely each pixel is to be in the next look, over a faint copy of the image. */
function drawPolicy(canvas: HTMLCanvasElement, places: Place[], scores: number[]): void {
  const { data, height, width } = places[0].zoom.planes;
  const heat = new Float32Array(height * width);
  softmax(scores).forEach((chance, i) => {
    const { top, left, zoom } = places[i];
    for (let row = top; row < top + zoom.side; row++) {
      for (let col = left; col < left + zoom.side; col++) heat[row * width + col] += chance;
    }
  });
  const most = heat.reduce((a, b) => Math.max(a, b));
  paint(canvas, height, width, (i) => {
    const [x, faint] = [heat[i] / most, 0.25 * data[height * width + i]];
    return [faint + 0.3 * x, faint + 0.1 + 0.65 * x, faint + 0.15 + 0.85 * x];
  });
}

export class Insides {
  private readonly canvases = [make("canvas"), make("canvas"), make("canvas")];
  private readonly panels = this.canvases.map((canvas) => panel(canvas, ""));
  readonly element = div("insides", ...this.panels);

  /** With no `places`, the policy is left out. */
  draw(card: Card, look: Look, places?: Place[]): void {
    const [patch, state, policy] = this.canvases;
    show(look.patch, patch);
    this.panels[1].hidden = !card.states.length;
    const count = card.states.length && drawState(state, card.states, look.state);
    this.panels[2].hidden = !places;
    if (places && look.policy) drawPolicy(policy, places, look.policy);
    const captions = [
      `Input: ${patch.height} × ${patch.width} pixels`,
      `State: ${count.toLocaleString("en")} numbers`,
      "Policy: where to look next",
    ];
    captions.forEach((text, i) => {
      this.canvases[i].ariaLabel = this.panels[i].childNodes[1].textContent = text;
    });
  }
}
