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
const quiet = (...children) => el("p", { class: "quiet" }, children);
const section = (title, ...children) => el("section", { "aria-label": title }, el("h3", {}, title), children);

/** Terms whose description is empty are left out. */
function terms(pairs, attributes = {}) {
  const given = pairs.filter(([, description]) => present([description]).length);
  return el("dl", attributes, given.map(([term, description]) => el("div", {}, el("dt", {}, term), el("dd", {}, description))));
}

/** The first few items, and a button for the rest. */
function firstOf(items, most, draw) {
  const more = el("button", { type: "button", class: "more" }, `Show ${number(items.length - most)} more`);
  more.onclick = () => {
    const rest = el("span", { class: "rest" }, items.slice(most).map((each, at) => draw(each, at + most)));
    more.replaceWith(rest);
    rest.querySelector("a")?.focus();
  };
  return [items.slice(0, most).map(draw), items.length > most && more];
}

function copyButton(label, textOf) {
  const button = el("button", { type: "button", "aria-live": "polite" }, label);
  button.onclick = async () => {
    try {
      await navigator.clipboard.writeText(textOf());
      button.textContent = "Copied";
    } catch {
      // A page that is not served securely has no clipboard, but can copy what is selected.
      const field = el("textarea", {}, textOf());
      button.after(field);
      field.select();
      const isCopied = document.execCommand("copy");
      field.remove();
      button.focus();
      button.textContent = isCopied ? "Copied" : "Could not copy";
    }
  };
  button.onblur = () => (button.textContent = label);
  return button;
}

const NUMBERS = new Intl.NumberFormat("en-US");
const number = (count) => NUMBERS.format(count);
const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
// Rounded down, so that 100% means all.
const percent = (part, whole) => (whole ? `${Math.floor((1000 * part) / whole) / 10}%` : "none");
const capital = (text) => text[0].toUpperCase() + text.slice(1);
