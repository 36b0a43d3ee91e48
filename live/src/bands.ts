// Global image serialization of an image, as in lesson 3.3: its spectrum, bands and tokens.

import { blank, counted, div, fill, labelled, make, ORANGE, paint, panel, show } from "./dom.js";
import type { Index } from "./files.js";
import { Picker, type Picture } from "./picker.js";
import * as px from "./pixels.js";

const SIZE = 224;
const PATCH = 16;

type Band = { image: HTMLCanvasElement; grid: number; cut: number };
type Token = { band: Band; row: number; col: number };

/** Is this coefficient's u/H + v/W under the cut? */
const kept = (i: number, cut: number) => (Math.floor(i / SIZE) % SIZE) + (i % SIZE) < cut * SIZE;

/** Keep the lowest frequencies, and shrink to a whole number of patches. */
function bandOf(spectrum: px.Planes, factor: number): Band {
  const cut = 2 / factor;
  const data = spectrum.data.map((value, i) => (kept(i, cut) ? value : 0));
  const grid = Math.max(1, Math.floor(SIZE / (factor * PATCH)));
  const small = px.stretch(px.idct({ ...spectrum, data }), grid * PATCH, grid * PATCH);
  return { image: show(small), grid, cut };
}

export class Bands {
  private readonly count = make("select", { onchange: () => this.plan() });
  private readonly order = make("select", { onchange: () => this.plan() });
  private readonly slider = make("input", { type: "range", value: "33" });
  private readonly status = make("div", { className: "live-status", role: "status" });
  private readonly frequencies = make("canvas");
  private readonly mosaic = make("canvas");
  private readonly sequence = make("canvas");
  private readonly pictures = div("bands");
  private readonly made = new Map<number, Band>();
  private spectrum?: px.Planes;
  private tokens: Token[] = [];

  constructor(
    private readonly root: HTMLElement,
    index: Index,
  ) {
    const picker = new Picker(root, (picture) => this.transform(picture));
    fill(this.count, ["1", "2", "3", "4", "5", "6"], "4");
    fill(this.order, ["low to high", "high to low"]);
    this.slider.oninput = () => this.draw();
    root.replaceChildren(
      picker.element,
      div(
        "pair",
        panel(this.frequencies, "The DCT. This band keeps the bright part"),
        panel(this.mosaic, "What a causal model has read so far"),
      ),
      div("time", labelled("token", this.slider)),
      this.pictures,
      div("sequence", panel(this.sequence, "The sequence, one patch for each token")),
      div("options", labelled("bands", this.count), labelled("order", this.order)),
      div("notes", this.status, picker.credit),
    );
    picker.offer(index.photos);
    picker.open(index.photos[0]);
  }

  private transform({ planes, name }: Picture): void {
    // The whole photo is squeezed into the square, and drawn in its own shape again.
    this.root.style.setProperty("--photo", String(px.clamp(planes.width / planes.height, 0.4, 4)));
    this.spectrum = px.dct(px.stretch(planes, SIZE, SIZE), SIZE);
    this.made.clear();
    this.plan();
    this.root.dataset.ready = name;
  }

  private plan(): void {
    const { spectrum, made } = this;
    if (!spectrum) return;
    const bands = px.range(Number(this.count.value)).map((k) => {
      const band = made.get(k) ?? bandOf(spectrum, 2 ** k);
      made.set(k, band);
      return band;
    });
    if (this.order.value === "low to high") bands.reverse();
    this.tokens = bands.flatMap((band) =>
      px.range(band.grid).flatMap((row) => px.range(band.grid).map((col) => ({ band, row, col }))),
    );
    this.pictures.replaceChildren(
      ...bands.map((b) => panel(b.image, counted(b.grid ** 2, "token"))),
    );
    this.slider.max = String(this.tokens.length - 1);
    this.draw();
  }

  private draw(): void {
    const at = this.slider.valueAsNumber;
    if (!this.spectrum) return;
    const { band } = this.tokens[at];
    const { data } = this.spectrum;
    paint(this.frequencies, SIZE, SIZE, (i) => {
      const x = Math.max(0, 1.4 + Math.log10(Math.abs(data[SIZE * SIZE + i]) + 1e-9) / 3.5);
      return kept(i, band.cut)
        ? [0.3 + 1.3 * x, 0.15 + x, 0.4 * x]
        : [0.3 * x, 0.4 * x, 0.15 + x / 2];
    });
    this.drawMosaic(at);
    this.drawSequence(at);
    for (const picture of this.pictures.querySelectorAll("canvas")) {
      picture.classList.toggle("live-best", picture === band.image);
    }
    const covers = band.grid === 1 ? "the whole image" : `1/${band.grid ** 2} of the image`;
    this.slider.ariaValueText =
      this.status.textContent = `Token ${at} covers ${covers}, with the frequencies u/H + v/W < ${band.cut}. There are ${this.tokens.length} tokens.`;
  }

  private drawMosaic(at: number): void {
    const side = 3 * SIZE;
    const pen = blank(this.mosaic, side, side);
    const place = ({ band, row, col }: Token) => {
      const cell = side / band.grid;
      return [col * cell, row * cell, cell, cell] as const;
    };
    Object.assign(pen, { imageSmoothingEnabled: false, strokeStyle: ORANGE, lineWidth: 6 });
    for (const token of this.tokens.slice(0, at + 1).sort((a, b) => a.band.grid - b.band.grid)) {
      const { band, row, col } = token;
      pen.drawImage(band.image, col * PATCH, row * PATCH, PATCH, PATCH, ...place(token));
    }
    pen.strokeRect(...place(this.tokens[at]));
  }

  private drawSequence(at: number): void {
    const [across, cell] = [32, PATCH + 2];
    const pen = blank(this.sequence, Math.ceil(this.tokens.length / across) * cell, across * cell);
    pen.fillStyle = ORANGE;
    this.tokens.forEach(({ band, row, col }, i) => {
      const [x, y] = [(i % across) * cell, Math.floor(i / across) * cell];
      pen.globalAlpha = i <= at ? 1 : 0.25;
      if (i === at) pen.fillRect(x, y, cell, cell);
      pen.drawImage(band.image, col * PATCH, row * PATCH, PATCH, PATCH, x + 1, y + 1, PATCH, PATCH);
    });
  }
}
