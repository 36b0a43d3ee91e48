// The rules of the game on a cluttered canvas: convince the model in fewer looks than its policy.

import { counted, percent } from "./dom.js";
import type { Look, Reader } from "./reader.js";

const SURE = 0.5;
const MOST = 10;

/** It outlasts a change of model, and a visit to another page. */
const score = { you: 0, policy: 0, draws: 0 };
try {
  Object.assign(score, JSON.parse(sessionStorage.getItem("score") ?? "{}"));
  addEventListener("pagehide", () => sessionStorage.setItem("score", JSON.stringify(score)));
} catch {
  // The browser keeps nothing for this page.
}

const standing = () =>
  `So far: you ${score.you}, the policy ${score.policy}, draws ${score.draws}.`;

export class Game {
  rival: Look[] = [];
  rules = "";
  private label = 0;

  private readonly convinced = (look: Look) => look.probs[this.label] >= SURE;

  private cost(trail: Look[]): number {
    return trail.some(this.convinced) ? trail.length : Infinity;
  }

  private took(trail: Look[]): string {
    const cost = this.cost(trail);
    return cost > MOST ? `failed in ${MOST} looks` : `took ${counted(cost, "look")}`;
  }

  /** Play the policy's round out of sight. On each canvas that is dealt, it can be beaten. */
  async start(reader: Reader, label: number): Promise<void> {
    this.label = label;
    this.rival = await reader.read(MOST, this.convinced);
    this.rules = [
      "You see what the model sees. Its first look was this blurred glance, and each tap is a sharp one.",
      `Find the ${reader.card.class_names[label].toLowerCase()} among the scraps,`,
      `and make the model ${percent(SURE)} sure of it in ${MOST} looks at most.`,
      `To win, take fewer than the policy, which ${this.took(this.rival)}. ${standing()}`,
    ].join(" ");
  }

  isOver(trail: Look[]): boolean {
    return trail.some(this.convinced) || trail.length >= MOST;
  }

  /** Score a round that is over, and say how it went. */
  finish(trail: Look[]): string {
    const [yours, its] = [this.cost(trail), this.cost(this.rival)];
    const winner = yours < its ? "you" : yours > its ? "policy" : "draws";
    score[winner]++;
    return [
      { you: "You win!", policy: "The policy wins.", draws: "A draw." }[winner],
      `You ${this.took(trail)}, and the policy, in blue, ${this.took(this.rival)}.`,
      standing(),
    ].join(" ");
  }
}
