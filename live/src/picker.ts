// Choosing an image: a sample, a file, the camera, or a file dropped on the figure.

import { blank, button, div, make, Turns } from "./dom.js";
import { address, download, type Sample } from "./files.js";
import type { Planes } from "./pixels.js";

/** A visitor's own image has no `sample`. */
export type Picture = { canvas: HTMLCanvasElement; planes: Planes; name: string; sample?: Sample };

const LONGEST = 768; // the browser shrinks a larger photo to this, and we do the rest

/** Upright, in sRGB, and on white where it is transparent. */
async function decode(file: Blob, name: string, sample?: Sample): Promise<Picture> {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`${name} is not an image that this browser can read. Try a JPEG or a PNG.`);
  });
  const scale = Math.min(1, LONGEST / Math.max(bitmap.height, bitmap.width));
  const [height, width] = [bitmap.height, bitmap.width].map((x) => Math.round(x * scale) || 1);
  const canvas = make("canvas");
  const pen = blank(canvas, height, width);
  Object.assign(pen, { fillStyle: "white", imageSmoothingQuality: "high" });
  pen.fillRect(0, 0, width, height);
  pen.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  const bytes = pen.getImageData(0, 0, width, height).data;
  const area = height * width;
  const data = new Float32Array(3 * area);
  for (let i = 0; i < area; i++) {
    for (let c = 0; c < 3; c++) data[c * area + i] = bytes[4 * i + c] / 255;
  }
  return { canvas, planes: { data, height, width }, name, sample };
}

export class Picker {
  readonly credit = div("credit");
  private readonly samples = div("samples");
  private readonly problem = make("div", { className: "live-problem", role: "alert" });
  private readonly row = div("row", this.samples, this.chooser(false), this.chooser(true));
  readonly element = div("picker", this.row, this.problem);
  private readonly turns = new Turns();

  constructor(
    dropZone: HTMLElement,
    private readonly onPicture: (picture: Picture) => void,
  ) {
    dropZone.ondragover = (event) => {
      event.preventDefault();
      dropZone.classList.add("live-dragging");
    };
    dropZone.ondragleave = () => dropZone.classList.remove("live-dragging");
    dropZone.ondrop = (event) => {
      event.preventDefault();
      dropZone.classList.remove("live-dragging");
      const file = event.dataTransfer?.files[0];
      if (file) this.open(file);
      else this.complain(new Error("That is not a file. Save the image, and then drop it here."));
    };
  }

  private chooser(camera: boolean): HTMLElement {
    const input = make("input", { type: "file", accept: "image/*", hidden: true });
    if (camera) input.setAttribute("capture", "environment");
    input.onchange = () => {
      if (input.files?.[0]) this.open(input.files[0]);
      input.value = ""; // so that the same file can be chosen again
    };
    const opener = button(camera ? "" : "Your image", () => input.click());
    if (camera) opener.ariaLabel = "Take a photo";
    return div(camera ? "camera" : "chooser", opener, input);
  }

  offer(samples: Sample[]): void {
    const thumbnail = (sample: Sample) => {
      const image = make("img", { src: address(sample.file), alt: sample.name, draggable: false });
      return make("button", { onclick: () => this.open(sample) }, image);
    };
    this.samples.replaceChildren(...samples.slice(0, 5).map(thumbnail));
  }

  complain(error: unknown, retry?: () => void): void {
    this.problem.textContent = error instanceof Error ? error.message : String(error);
    if (retry) this.problem.append(" ", button("Try again", retry));
  }

  async open(source: File | Sample): Promise<void> {
    const current = this.turns.take();
    const sample = source instanceof File ? undefined : source;
    try {
      const file = source instanceof File ? source : await download(source.file);
      const picture = await decode(file, source.name, sample);
      if (!current()) return;
      this.complain("");
      this.describe(sample);
      this.onPicture(picture);
    } catch (error) {
      if (current()) this.complain(error, sample && (() => this.open(sample)));
    }
  }

  private describe(sample?: Sample): void {
    for (const choice of this.samples.children) {
      choice.ariaPressed = String(choice.querySelector("img")?.alt === sample?.name);
    }
    this.credit.replaceChildren("Your images never leave this browser.");
    if (!sample?.credit) return;
    const { author, url, licence, licence_url } = sample.credit;
    const links = [make("a", { href: url }, author), make("a", { href: licence_url }, licence)];
    this.credit.prepend("Photo by ", links[0], ", ", links[1], ". ");
  }
}
