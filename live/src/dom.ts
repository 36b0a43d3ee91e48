// Making elements and drawing on canvases. Text is only ever added as text.

import type { Planes } from "./pixels.js";

export const ORANGE = "#ffb000";
export const SKY = "#56b4e9";

export function make<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const div = (name: string, ...children: (Node | string)[]) =>
  make("div", { className: `live-${name}` }, ...children);

export const button = (text: string, onclick: () => void) => make("button", { onclick }, text);

export function labelled(text: string, control: HTMLElement): HTMLLabelElement {
  control.ariaLabel = text;
  return make("label", {}, text, control);
}

export function fill(menu: HTMLSelectElement, names: string[], chosen = names[0]): void {
  menu.replaceChildren(...names.map((name) => new Option(name.replaceAll("_", " "), name)));
  menu.value = chosen;
}

export const percent = (share: number) => `${Math.round(100 * share)}%`;
export const counted = (count: number, noun: string) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const pause = (milliseconds: number) => new Promise((go) => setTimeout(go, milliseconds));
export const prefersStill = () => matchMedia("(prefers-reduced-motion: reduce)").matches;

/** Clear the canvas, give it this size, and return its context. */
export function blank(canvas: HTMLCanvasElement, height: number, width: number) {
  Object.assign(canvas, { height, width });
  return canvas.getContext("2d", { willReadFrequently: true }) as CanvasRenderingContext2D;
}

/** Set each pixel, in raster order, to a red, green and blue from 0 to 1. */
export function paint(
  canvas: HTMLCanvasElement,
  height: number,
  width: number,
  colour: (pixel: number) => number[],
): HTMLCanvasElement {
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let i = 0; i < height * width; i++) {
    const rgb = colour(i);
    for (let c = 0; c < 3; c++) image.data[4 * i + c] = 255 * rgb[c];
  }
  blank(canvas, height, width).putImageData(image, 0, 0);
  return canvas;
}

export function show({ data, height, width }: Planes, canvas = make("canvas")): HTMLCanvasElement {
  const area = height * width;
  return paint(canvas, height, width, (i) => [data[i], data[area + i], data[2 * area + i]]);
}

/** A canvas over its caption. */
export function panel(canvas: HTMLCanvasElement, caption: string): HTMLElement {
  Object.assign(canvas, { role: "img", ariaLabel: caption });
  return div("panel", canvas, caption);
}

/** A task that supersedes its earlier runs: each run can ask whether it is still the latest. */
export class Turns {
  private latest = 0;

  take(): () => boolean {
    const mine = ++this.latest;
    return () => mine === this.latest;
  }
}
