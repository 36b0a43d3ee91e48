// Brings each <div class="live"> to life as it nears the screen. Until then it shows its own content.

import { Bands } from "./bands.js";
import { button, make } from "./dom.js";
import { type Index, json } from "./files.js";
import { Viewer } from "./viewer.js";

async function start(root: HTMLElement): Promise<void> {
  try {
    new ("bands" in root.dataset ? Bands : Viewer)(root, await json<Index>("index.json"));
    root.classList.add("live-on");
  } catch (error) {
    const textContent = (error as Error).message;
    const problem = make("div", { className: "live-problem", role: "alert", textContent });
    const retry = () => {
      problem.remove();
      start(root);
    };
    problem.append(" ", button("Try again", retry));
    root.append(problem);
  }
}

const watcher = new IntersectionObserver(
  (entries) => {
    for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
      watcher.unobserve(target);
      start(target as HTMLElement);
    }
  },
  { rootMargin: "1000px" },
);
for (const root of document.querySelectorAll(".live")) watcher.observe(root);
