// A model reading one image. A trail of looks is never changed, so any look can be branched from.

import { pause } from "./dom.js";
import { type Eye, eyeFor, type Place } from "./eyes.js";
import type { Card } from "./files.js";
import type { Picture } from "./picker.js";
import { cut, type Planes, resize, softmax } from "./pixels.js";
import type { Output, Step } from "./runtime.js";

export type Look = Output & { place: Place; patch: Planes; probs: number[]; steered: boolean };

export class Reader {
  readonly eye: Eye;

  constructor(
    readonly card: Card,
    private readonly step: Step,
    readonly picture: Picture,
    path: string,
  ) {
    this.eye = eyeFor(card, picture.planes, path);
  }

  /** The trail with one more look: at `chosen`, or else where the model would go. */
  async look(trail: Look[], chosen?: Place): Promise<Look[]> {
    const place = chosen ?? this.eye.next(trail);
    if (!place) return trail;
    const { patch_size, temperatures = [1], bands } = this.card.preprocessing;
    const last = trail.at(-1);
    const { zoom, top, left } = place;
    const given = this.eye.cut?.(place) ?? cut(zoom.planes, top, left, zoom.side, patch_size);
    const patch = bands ? resize(given, bands[trail.length]) : given;
    const out = await this.step(
      given.data,
      this.eye.move(place, last?.place ?? place),
      last?.state,
    );
    const temperature = temperatures[Math.min(trail.length, temperatures.length - 1)];
    const probs = softmax(out.logits.map((logit) => logit / temperature));
    return [...trail, { ...out, place, patch, probs, steered: Boolean(chosen) }];
  }

  /** The model's own looks, until there are `count` or it is `done`. */
  async read(count: number, done = (_look: Look) => false): Promise<Look[]> {
    let trail: Look[] = [];
    for (let i = 0; i < count && !(i && done(trail[i - 1])); i++) {
      trail = await this.look(trail);
      if (i % 64 === 63 || count < 8) await pause(0); // let the page breathe
    }
    return trail;
  }
}
