// The image with the looks on it. A tap, or the arrow keys and Enter, choose a place.

import { blank, div, make, ORANGE, percent, SKY, show } from "./dom.js";
import { type Box, boxOf, centreOf, type Place } from "./eyes.js";
import type { Picture } from "./picker.js";
import { clamp } from "./pixels.js";
import type { Look } from "./reader.js";

export type Scene = {
  looks: Look[];
  blind?: boolean; // show only the pixels that the model was given
  still?: boolean; // the looks are all at one place, so there is no path to draw
  wish?: Place; // where the policy would go, or would have gone
  wishText?: string;
  rival?: Look[];
};

const INK = "#10202c";
const SIDE = 720;
const NUMBERED = 12; // the path is drawn for this many of the latest looks
const ARROWS: Record<string, number[]> = {
  ArrowUp: [-1, 0],
  ArrowDown: [1, 0],
  ArrowLeft: [0, -1],
  ArrowRight: [0, 1],
};

const isGlance = ({ place }: Look) => Math.min(boxOf(place).height, boxOf(place).width) > 0.999;

function put(element: HTMLElement, box?: Box): void {
  element.hidden = !box;
  for (const [edge, share] of Object.entries(box ?? {})) {
    element.style.setProperty(edge, `${100 * share}%`);
  }
}

export class Stage {
  private readonly canvas = make("canvas");
  private readonly frame = div("frame");
  private readonly wish = div("wish");
  private readonly cursor = div("cursor");
  private readonly sheet = div("sheet", this.canvas, this.wish, this.frame, this.cursor);
  readonly element = div("stage", this.sheet);
  private aim = [0.5, 0.5];

  constructor(onTap: (row: number, col: number) => void) {
    Object.assign(this.sheet, { tabIndex: 0, role: "application" });
    this.frame.hidden = this.wish.hidden = true;
    this.point(0.5, 0.5);
    this.sheet.onclick = ({ clientX, clientY, detail }) => {
      if (detail > 1) return; // a double click is one look
      const { top, left, height, width } = this.sheet.getBoundingClientRect();
      this.point((clientY - top) / height, (clientX - left) / width);
      onTap(this.aim[0], this.aim[1]);
    };
    this.sheet.onkeydown = (event) => {
      const arrow = ARROWS[event.key];
      if (arrow) this.point(this.aim[0] + arrow[0] / 16, this.aim[1] + arrow[1] / 16);
      else if (event.key === "Enter" || event.key === " ") onTap(this.aim[0], this.aim[1]);
      else return;
      event.preventDefault();
    };
  }

  private point(row: number, col: number): void {
    const [top, left] = [row, col].map((share) => clamp(share, 0, 1));
    this.aim = [top, left];
    put(this.cursor, { top, left, height: 0, width: 0 });
    this.sheet.ariaLabel = `The image. The arrow keys move, and Enter looks. Now ${percent(top)} down and ${percent(left)} across.`;
  }

  clear(): void {
    blank(this.canvas, 1, 1);
    this.frame.hidden = true;
  }

  draw({ canvas: photo }: Picture, scene: Scene): void {
    const { looks, blind, still, wish, wishText = "", rival = [] } = scene;
    const scale = SIDE / Math.max(photo.height, photo.width);
    const [high, wide] = [photo.height, photo.width].map((side) => Math.ceil(side * scale));
    const pen = blank(this.canvas, high, wide);
    const rectangle = ({ place }: Look) => {
      const { top, left, height, width } = boxOf(place);
      return [left * wide, top * high, width * wide, height * high] as const;
    };
    this.sheet.style.setProperty("--shape", String(wide / high));
    pen.imageSmoothingEnabled = !blind && scale < 4;
    if (blind) {
      const coarseFirst = [...looks].sort((a, b) => rectangle(b)[2] - rectangle(a)[2]);
      for (const look of coarseFirst) pen.drawImage(show(look.patch), ...rectangle(look));
    } else {
      pen.drawImage(photo, 0, 0, wide, high);
      pen.fillStyle = looks.every(isGlance) ? "transparent" : `${INK}aa`;
      pen.fillRect(0, 0, wide, high);
      const close = looks.filter((look) => !isGlance(look));
      for (const shown of [close, close.slice(-1)]) {
        pen.save();
        pen.globalAlpha = shown === close ? 0.6 : 1; // the newest look is the brightest
        pen.beginPath();
        for (const look of shown) pen.rect(...rectangle(look));
        pen.clip();
        pen.drawImage(photo, 0, 0, wide, high);
        pen.restore();
      }
    }
    this.trace(pen, rival, SKY);
    if (!still) this.trace(pen, looks, ORANGE);
    const last = looks.at(-1);
    put(this.frame, last && boxOf(last.place));
    put(this.wish, wish && boxOf(wish));
    this.wish.replaceChildren(make("span", {}, wishText));
  }

  private trace(pen: CanvasRenderingContext2D, looks: Look[], colour: string): void {
    const { height, width } = pen.canvas;
    const stops = looks
      .map((look, i) => ({ look, number: i + 1, centre: centreOf(look.place) }))
      .filter(({ look }) => !isGlance(look))
      .map(({ number, centre }) => ({ number, x: centre[1] * width, y: centre[0] * height }))
      .slice(-NUMBERED);
    // A number would hide most of a small look.
    const few = looks.length <= NUMBERED && looks.every(({ place }) => boxOf(place).height > 0.12);
    const unit = width / (this.sheet.clientWidth || width); // of the canvas, in a pixel of the page
    const outline = (strokeStyle: string, lineWidth: number) => {
      Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" });
      pen.stroke();
    };
    Object.assign(pen, { font: `bold ${13 * unit}px system-ui`, textAlign: "center" });
    pen.beginPath();
    for (const { x, y } of stops) pen.lineTo(x, y);
    outline(INK, few ? 7 : 3);
    outline(colour, few ? 3 : 2);
    for (const { x, y, number } of stops) {
      pen.beginPath();
      pen.arc(x, y, (few ? 9 : 2.5) * unit, 0, 2 * Math.PI);
      pen.fillStyle = INK;
      pen.fill();
      outline(colour, 3);
      pen.fillStyle = "white";
      if (few) pen.fillText(String(number), x, y + 4.5 * unit);
    }
  }
}
