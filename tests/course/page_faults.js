// Run in a page of the site, this gives a sentence for each fault that a reader would meet there.
async () => {
  const main = document.querySelector("main");
  const all = (selector, parent = main) => [...parent.querySelectorAll(selector)];
  const faults = [];
  const folds = all("summary").filter((fold) => fold.textContent == "Imports");
  if (folds.length > 1) faults.push(`${folds.length} folds of imports`);
  for (const fold of all("details")) fold.open = true;
  await Promise.all(all(".cell-output img").map((picture) => picture.decode()));
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  await document.fonts.ready;

  const prose = main.cloneNode(true);
  all("pre, code, script, .katex", prose).forEach((node) => node.remove());
  const raw = /\$|\\[a-zA-Z(\[]|```|:::|\]\(/.exec(prose.textContent);
  if (raw) faults.push(`raw markup: ${prose.textContent.substr(raw.index, 40)}`);
  if (all(".math:not(:has(.katex)), .katex-error").length) faults.push("a formula is not drawn");
  if (document.documentElement.scrollWidth > innerWidth) faults.push("wider than the screen");
  for (const formula of all(".katex-display")) {
    if (formula.scrollWidth > formula.clientWidth + 2) {
      faults.push(`cut off: ${formula.querySelector("annotation").textContent}`);
    }
  }

  for (const output of all(".cell-output pre")) {
    if (output.scrollWidth > output.clientWidth + 2) faults.push("an output is cut off");
  }

  for (const table of all("table")) {
    const texts = document.createTreeWalker(table, NodeFilter.SHOW_TEXT);
    const range = new Range();
    for (let text; (text = texts.nextNode()); ) {
      if (text.parentElement.closest(".katex")) continue;
      for (const word of text.data.matchAll(/\w+(\.\d+)?/g)) {
        range.setStart(text, word.index);
        range.setEnd(text, word.index + word[0].length);
        if (range.getClientRects().length > 1) faults.push(`a table breaks the word ${word[0]}`);
      }
    }
  }

  for (const picture of all(".cell-output img")) {
    if (!picture.alt) faults.push("a figure has no alt text");
    if (picture.width >= 0.85 * picture.naturalWidth) continue;
    const button = picture.parentElement.nextElementSibling;
    if (button?.checkVisibility()) button.click();
    const fits = document.documentElement.scrollWidth <= innerWidth;
    if (picture.width < 0.85 * picture.naturalWidth || !fits) {
      faults.push(`cannot be enlarged: ${picture.alt}`);
    }
    button?.click();
  }

  // What follows "In JupyterLab" in a paragraph is about the notebook, and not about this page.
  const kinds = {
    "\\bsliders?\\b|\\b(Drag|Slide)\\b": "input[type=range]",
    "\\bmenus?\\b": "select",
    "\\b(button|[Uu]pload|Press)\\b": ".live button, .live input[type=file]",
  };
  const names = new Set(all("option").map((option) => option.textContent));
  for (const label of all("label")) names.add(label.firstChild.textContent.trim());
  const isLesson = main.querySelector("a[download]");
  for (const paragraph of isLesson ? all("p").filter((p) => !p.closest(".live, .cell")) : []) {
    const [words] = paragraph.innerHTML.split(/[Ii]n JupyterLab/);
    for (const [pattern, selector] of Object.entries(kinds)) {
      const mention = words.match(pattern);
      if (mention && !main.querySelector(selector)) faults.push(`nothing for "${mention[0]}"`);
    }
    if (!words.includes("<strong>Try it.")) continue;
    if (!names.size) faults.push("nothing to try");
    for (const [, name] of words.matchAll(/<code>(.*?)<\/code>/g)) {
      if (!names.has(name)) faults.push(`no control has ${name}`);
    }
  }
  return faults;
};
