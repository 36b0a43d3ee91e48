// The live model: its controls, and what each of them does.

import * as dom from "./dom.js";
import { type Card, type Index, json, type Sample } from "./files.js";
import { Game } from "./game.js";
import { Bars, drawCurves, Insides, MANY } from "./panels.js";
import { Picker, type Picture } from "./picker.js";
import { argmax } from "./pixels.js";
import { type Look, Reader } from "./reader.js";
import { loadStep, type Step } from "./runtime.js";
import { type Scene, Stage } from "./stage.js";

const { button, counted, div, labelled, make, percent } = dom;

const classes = ({ class_names: names }: Card) =>
  names.length > MANY
    ? `This model knows ImageNet's ${names.length.toLocaleString("en")} classes, and no people.`
    : `This model knows only these ${names.length} classes: ${names.join(", ")}.`;

const unit = (card: Card) => (card.preprocessing.bands ? "band" : "look");

function answer(card: Card, trail: Look[]): string {
  const { probs } = trail[trail.length - 1];
  const best = `${card.class_names[argmax(probs)]}, ${percent(Math.max(...probs))}`;
  return `The answer after ${counted(trail.length, unit(card))}: ${best}.`;
}

export class Viewer {
  private readonly models = make("select", { onchange: () => this.load(this.models.value) });
  private readonly paths = make("select", { onchange: () => this.read() });
  private readonly zooms = make("select");
  private readonly blind = make("input", { type: "checkbox", onchange: () => this.draw() });
  private readonly slider = make("input", { type: "range", min: "1", max: "1", value: "1" });
  private readonly onward = button("Next look", () => this.extend());
  private readonly afresh = button("Start again", () => this.restart());
  private readonly again = button("Replay", () => this.leaveGame());
  private readonly play = button("Play against the policy", () => this.deal());
  private readonly heading = div("heading");
  private readonly limit = div("limit");
  private readonly hint = div("hint");
  private readonly status = make("div", { className: "live-status", role: "status" });
  private readonly progress = make("progress", { ariaLabel: "Loading the model" });
  private readonly curves = make("canvas", { ariaHidden: "true" });
  private readonly bars = new Bars();
  private readonly insides = new Insides();
  private readonly stage = new Stage((row, col) => this.extend([row, col]));
  private readonly picker: Picker;
  private readonly turns = new dom.Turns();
  private readonly loads = new dom.Turns();

  private card?: Card;
  private step?: Step;
  private picture?: Picture;
  private reader?: Reader; // absent while there is no trail to show
  private game?: Game;
  private deck: Sample[] = [];
  private trail: Look[] = [];

  constructor(
    private readonly root: HTMLElement,
    private readonly index: Index,
  ) {
    this.picker = new Picker(root, (picture) => {
      this.picture = picture;
      this.read();
    });
    this.slider.oninput = () => {
      if (this.reader) this.turns.take(); // stops the animation
      this.draw();
    };
    const options = [labelled("path", this.paths), labelled("zoom", this.zooms)];
    const seen = labelled("only what it has seen", this.blind);
    const timeline = labelled("step", this.slider);
    timeline.append(this.curves);
    this.play.hidden = true;
    this.stage.element.append(this.progress);
    root.replaceChildren(
      this.picker.element,
      div("left", this.stage.element, this.hint, div("play", this.play)),
      div(
        "right",
        div("answer", this.heading, this.limit),
        this.bars.element,
        this.insides.element,
      ),
      div("time", timeline, div("row", this.again, this.afresh, this.onward)),
      div("options", labelled("model", this.models), ...options, seen),
      div("notes", this.status, this.picker.credit),
    );
    this.models.append(
      ...Object.entries(index.models).map(([name, text]) => new Option(text, name)),
    );
    this.models.value = root.dataset.model ?? this.models.value;
    this.load(this.models.value, "game" in root.dataset);
  }

  private async load(name: string, asGame = false): Promise<void> {
    const current = this.loads.take();
    try {
      const card = await json<Card>(`${name}.json`);
      if (!current()) return;
      this.adopt(card, asGame);
      const step = await loadStep(card, this.index, (share) => {
        if (!current()) return;
        this.progress.value = share;
        this.heading.textContent = `Loading the model: ${percent(share)}`;
      });
      if (!current()) return;
      this.step = step;
      await this.read();
    } catch (error) {
      if (!current()) return;
      this.picker.complain(error);
      this.progress.hidden = true;
      this.heading.replaceChildren(button("Try again", () => this.load(name, asGame)));
    }
  }

  /** Show all that can be shown of a model before its weights have come. */
  private adopt(card: Card, asGame: boolean): void {
    const own = this.picture && !this.picture.sample;
    this.card = card;
    this.step = this.game = undefined;
    if (!own) this.picture = undefined;
    this.read();
    this.progress.hidden = false;
    this.heading.textContent = "Loading the model";
    this.status.textContent = classes(card);
    const few = card.class_names.length <= MANY;
    this.limit.textContent = few ? `It knows only these ${card.class_names.length} classes.` : "";
    this.deck = [];
    this.bars.list(card.class_names);
    this.picker.complain("");
    this.picker.offer(card.samples);
    dom.fill(this.paths, Object.keys(Object.values(card.paths ?? {})[0] ?? {}));
    if (card.paths) this.paths.add(new Option("random", "random", true, true), 0);
    this.play.hidden = card.samples[0]?.label === undefined;
    if (asGame) this.deal();
    else if (!own && card.samples.length) this.picker.open(card.samples[0]);
    else if (!own) this.stage.clear();
  }

  private deal(): void {
    if (!this.deck.length) this.deck = [...(this.card?.samples ?? [])];
    this.game = new Game();
    this.picker.open(this.deck.splice(Math.floor(Math.random() * this.deck.length), 1)[0]);
  }

  private leaveGame(): void {
    this.game = undefined;
    this.read();
  }

  /** Read the image afresh. The answer is given at once, and the looks are then played back. */
  private async read(): Promise<void> {
    const { card, step, picture } = this;
    const current = this.turns.take();
    this.reader = undefined;
    delete this.root.dataset.ready;
    if (picture && picture.sample?.label === undefined) this.game = undefined;
    this.root.classList.toggle("live-game", Boolean(this.game));
    if (picture) this.stage.draw(picture, { looks: [], blind: Boolean(this.game) });
    if (card && step && !picture && !card.samples.length) {
      this.progress.hidden = true;
      this.heading.textContent = "Give it a photo of one of these";
      this.hint.textContent = "We may not share the photos that this model was trained on.";
    }
    if (!card || !step || !picture) return;
    const reader = new Reader(card, step, picture, this.paths.value);
    await this.game?.start(reader, picture.sample?.label ?? 0);
    const trail = await reader.read(this.game ? 1 : card.preprocessing.steps);
    if (!current()) return;
    this.reader = reader;
    this.offerZooms(reader);
    this.follow(trail);
    this.status.textContent = this.game?.rules ?? `${answer(card, trail)} ${classes(card)}`;
    this.progress.hidden = true;
    this.root.dataset.ready = picture.name;
    if (dom.prefersStill()) return;
    // The first looks go slowly, and a long trail then gathers speed.
    const haste = picture.sample ? 1 : 3; // with an image of your own, you want the answer
    for (let shown = 1; shown <= trail.length && current(); shown += Math.ceil(shown / 10)) {
      this.draw(shown);
      await dom.pause(Math.max(60, trail.length > 12 ? 450 / shown : 900) / haste);
    }
    if (current()) this.draw(trail.length);
  }

  private offerZooms({ eye }: Reader): void {
    const count = Math.max(1, eye.zooms.length - 1); // the glance cannot be aimed
    const names = ["close", "wide", "wider", "widest"].slice(0, count);
    if (this.zooms.length !== count) dom.fill(this.zooms, names);
  }

  /** Keep only the first look, so that the visitor can choose the rest. */
  private restart(): void {
    if (!this.reader) return;
    this.turns.take();
    this.follow(this.trail.slice(0, 1));
    this.status.textContent = answer(this.reader.card, this.trail);
  }

  /** Take one look after the one shown: at a tapped `centre`, or where the model would go. */
  private async extend(centre?: number[]): Promise<void> {
    const { reader, game } = this;
    if (!reader || reader.eye.fixed || game?.isOver(this.trail)) return;
    const { zooms, at } = reader.eye;
    const before = game ? this.trail : this.trail.slice(0, this.slider.valueAsNumber);
    const current = this.turns.take();
    const zoom = zooms[zooms.length - 1 - this.zooms.selectedIndex];
    const trail = await reader.look(before, centre && at(centre[0], centre[1], zoom));
    if (!current()) return;
    const result = game?.isOver(trail) ? game.finish(trail) : undefined;
    this.follow(trail, result);
    this.status.textContent = result ?? answer(reader.card, trail);
  }

  private follow(trail: Look[], result?: string): void {
    const usual = this.reader?.eye.fixed
      ? "It reads the low frequencies first, and then all."
      : "Tap the image to choose where it looks.";
    const advice = this.game?.rules ?? usual;
    this.hint.textContent = result ?? advice;
    this.trail = trail;
    this.slider.max = String(trail.length);
    drawCurves(this.curves, trail);
    this.draw(trail.length);
  }

  private draw(shown = this.slider.valueAsNumber): void {
    const { reader, game } = this;
    if (!reader) return;
    const { card, eye, picture } = reader;
    const looks = this.trail.slice(0, shown);
    const look = looks[shown - 1];
    const playing = game && !game.isOver(this.trail);
    const scene: Scene = { looks, blind: playing || this.blind.checked };
    if (eye.fixed) Object.assign(scene, { blind: true, still: true });
    if (game && !playing) scene.rival = game.rival;
    if (eye.places && look.steered && !game) {
      scene.wish = eye.next(looks.slice(0, -1));
      scene.wishText = "the policy's choice";
    }
    this.stage.draw(picture, scene);
    this.bars.draw(look.probs);
    this.insides.draw(card, look, playing ? undefined : eye.places);
    const guess = card.class_names[argmax(look.probs)];
    this.heading.replaceChildren(`After ${counted(shown, unit(card))}: `, make("b", {}, guess));
    this.slider.valueAsNumber = shown;
    this.slider.ariaValueText = this.heading.textContent;
    this.onward.hidden = this.afresh.hidden = Boolean(game ?? eye.fixed);
    this.again.textContent = game ? "Watch the policy" : "Replay";
    this.play.textContent = game ? "Next canvas" : "Play against the policy";
  }
}
