const DATA = JSON.parse(document.getElementById("data").textContent);
const RULES = new Map(DATA.rules.map(([id, title, html]) => [id, { title, html }]));
for (const [position, run] of DATA.runs.entries()) {
  run.position = position;
  run.cells = new Map(run.cells);
  run.chapters = new Map(run.chapters);
  run.byId = new Map(run.failures.map((failure) => [failure.id, failure]));
}

// Strings become text nodes, so a backend's words are never markup.
function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== null) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter(Boolean);
const fill = (element, ...children) => element.replaceChildren(...present(children));
const byId = (id) => document.getElementById(id);
const NUMBERS = new Intl.NumberFormat("en-US");
const number = (count) => NUMBERS.format(count);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
