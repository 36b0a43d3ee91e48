// What every page of the site does for itself: sliders, larger figures and downloads.
// @ts-check

/** The site's address, wherever it is served. */
const home = new URL(".", import.meta.url).href;

/**
 * @template {Element} T
 * @param {ParentNode} parent
 * @param {string} selector
 * @param {new () => T} kind
 */
function all(parent, selector, kind) {
  const nodes = [...parent.querySelectorAll(selector)];
  return nodes.flatMap((node) => (node instanceof kind ? [node] : []));
}

/**
 * Where a control stands, among how many stops, and what that stop is called.
 * @param {HTMLLabelElement} label
 */
function read({ control }) {
  if (control instanceof HTMLSelectElement) {
    return { stop: control.selectedIndex, stops: control.length, value: control.value };
  }
  const slider = /** @type {HTMLInputElement} */ (control);
  const values = (slider.dataset.labels ?? "").split(" ");
  const value = values[slider.valueAsNumber] ?? "";
  slider.setAttribute("aria-valuetext", value);
  slider.nextElementSibling?.replaceChildren(value);
  return { stop: slider.valueAsNumber, stops: values.length, value };
}

/**
 * An explorer holds one frame for each combination of its controls, the last varying fastest.
 * @param {HTMLElement} explorer
 * @param {HTMLImageElement} picture
 */
function connect(explorer, picture) {
  /** @type {string[]} */
  const frames = JSON.parse(explorer.querySelector("script")?.textContent ?? "[]");
  const labels = all(explorer, "label", HTMLLabelElement);
  const current = () => {
    const controls = labels.map(read);
    const words = labels.map((label, i) => `${label.firstChild?.textContent}${controls[i]?.value}`);
    const frame = controls.reduce((sum, { stop, stops }) => sum * stops + stop, 0);
    return { frame, setting: words.join(", ") };
  };
  const first = { ...current(), alt: picture.alt };
  explorer.addEventListener("input", () => {
    const { frame, setting } = current();
    picture.src = `data:image/webp;base64,${frames[frame]}`;
    const moved = `The figure for ${setting}. For ${first.setting}, it showed this: ${first.alt}`;
    picture.alt = frame === first.frame ? first.alt : moved;
  });
}

/**
 * A figure that the screen has shrunk gets a button, which shows it in full, to be scrolled.
 * @param {HTMLImageElement} picture
 */
function enlargeable(picture) {
  const frame = Object.assign(document.createElement("span"), { className: "figure-frame" });
  const button = Object.assign(document.createElement("button"), { className: "enlarge" });
  picture.replaceWith(frame, button);
  frame.append(picture);
  const update = () => {
    const large = frame.classList.contains("large");
    button.textContent = large ? "Fit to the screen" : "Enlarge";
    button.hidden = !large && frame.clientWidth >= 0.85 * picture.naturalWidth;
  };
  /** @param {number} share how far across the figure to look, from 0 to 1 */
  const toggle = (share) => {
    if (button.hidden) return;
    frame.classList.toggle("large");
    frame.scrollLeft = share * frame.scrollWidth - frame.clientWidth / 2;
    update();
  };
  button.addEventListener("click", () => toggle(0));
  picture.addEventListener("click", (event) => toggle(event.offsetX / picture.width));
  picture.addEventListener("load", update);
  new ResizeObserver(update).observe(frame);
}

/**
 * Three columns of sentences do not fit a phone. styles.scss stacks them, under their headings.
 * @param {HTMLTableElement} table
 */
function stackIfWordy(table) {
  const headings = all(table, "th", HTMLElement).map((heading) => heading.textContent);
  const cells = all(table, "td", HTMLTableCellElement);
  const fits = headings.length < 3 && table.scrollWidth <= table.clientWidth;
  if (fits || !cells.some((cell) => (cell.textContent ?? "").length > 60)) return;
  table.classList.add("wordy");
  for (const cell of cells) {
    const heading = headings[cell.cellIndex];
    if (heading) cell.dataset.heading = heading;
  }
}

/**
 * The site is built without knowing where it will be served. So the addresses in a notebook, of
 * the wheel and of other lessons, are filled in as it is downloaded.
 * @param {HTMLAnchorElement} link
 */
function fillIn(link) {
  const plain = link.href;
  link.addEventListener("click", async (event) => {
    if (link.href !== plain) return;
    event.preventDefault();
    const response = await fetch(plain).catch(() => undefined);
    link.parentElement?.querySelector("[role=alert]")?.remove();
    if (!response) {
      const textContent = "The notebook could not be fetched. Check your connection and try again.";
      const note = Object.assign(document.createElement("span"), { role: "alert", textContent });
      return link.parentElement?.append(note);
    }
    if (!response.ok) return location.assign(plain);
    let text = await response.text();
    for (const before of ["](", "pip install "]) {
      text = text.replaceAll(before + link.dataset.home, before + home);
    }
    link.href = URL.createObjectURL(new Blob([text], { type: "application/x-ipynb+json" }));
    link.click();
  });
}

// The search takes quotation marks for letters, and would then find nothing.
document.addEventListener(
  "input",
  ({ target: box }) => {
    if (!(box instanceof HTMLInputElement && box.matches(".aa-Input"))) return;
    if (/["“”]/.test(box.value)) box.value = box.value.replace(/["“”]/g, "");
  },
  { capture: true },
);

for (const explorer of all(document, ".explorer", HTMLElement)) {
  for (const picture of all(explorer, "img", HTMLImageElement)) connect(explorer, picture);
}
all(document, ".cell-output img", HTMLImageElement).forEach(enlargeable);
all(document, "main table", HTMLTableElement).forEach(stackIfWordy);
all(document, "a[data-home]", HTMLAnchorElement).forEach(fillIn);
for (const command of all(document, ".from-site code", HTMLElement)) {
  command.textContent = (command.textContent ?? "").replace(/\.\/(?=\S+\.whl)/, home);
}
