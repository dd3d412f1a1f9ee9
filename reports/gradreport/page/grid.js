const severity = (mark) => [...MARKS.keys()].indexOf(mark);
const signed = (mark, text) => `${MARKS.get(mark).sign} ${text}`;

/** The lines of a cell, the worst first. A sign always stands before the number of cases that have it. */
function linesOf(cases, judged) {
  const [[mark, count] = []] = cases.marks;
  const [[other, more] = []] = marksOf(cases.elsewhere);
  const gaps = cases.own.filter((entry) => !isJudged(entry));
  const isShare = mark !== "pass" && !NOT_JUDGED.includes(mark);
  const lines = [
    mark && [mark, signed(mark, number(count)), isShare && el("small", {}, `/${number(judged)}`)],
    other && [other, signed(other, `+${number(more)}`)],
  ];
  if (mark === "pass" && !other && sum(gaps) > judged) {
    const [[commonest, entries]] = largestFirst(groupsOf(gaps, (entry) => entry.verdict));
    return [lines[0], [commonest, signed(commonest, number(sum(entries)))]];
  }
  return lines.filter(Boolean).sort(([a], [b]) => severity(a) - severity(b));
}

function cell(cases, name, href) {
  if (cases.isEmpty) return el("td", { title: `${name}: no case was run` }, "·");
  const { asked, judged, marks, elsewhere } = cases;
  // A cell counts what the filter asks for, but its passes alone would hide its failures.
  const lines = linesOf(asked.isEmpty || state.show === "pass" ? cases : asked, judged);
  const words = [inWords(marks), elsewhere.length && `${inWords(marksOf(elsewhere))} elsewhere`];
  const label = `${name}: ${words.filter(Boolean).join("; ")}`;
  const evidence = judged < FEW ? "few" : judged < MANY ? "some" : "many";
  return el("td", { class: asked.isEmpty ? "aside" : `${lines[0][0]} ${evidence}` },
    el("a", { href, title: label, "aria-label": label }, lines.map(([, ...text]) => el("span", {}, text))));
}

const columnHead = (text, small, title = null) => el("th", { scope: "col", title }, text, small && el("small", {}, small));
const rowHead = (...children) => el("th", { scope: "row" }, children);
/** The first word of each way in which a run is less than full. */
const limitsOf = (part) => part.limits.map((each) => each.split(" ")[0]).join(", ");
const breakable = (label) => label.split(":").map((each, at) => [at > 0 && [":", el("wbr")], each]);
const runHead = (run) => columnHead(breakable(run.label), run.parts.length > 1 ? `${run.parts.length} runs` : limitsOf(run.parts[0]), run.backend);

/** A table is one stop for the Tab key, and the arrows move within it. */
function grid(corner, heads, bodies) {
  const table = el("table", { class: "grid" }, el("thead", {}, el("tr", {}, columnHead(corner), heads)), bodies);
  table.querySelectorAll("a").forEach((each, at) => (each.tabIndex = at ? -1 : 0));
  table.onkeydown = moveInGrid;
  table.addEventListener("focusin", ({ target }) => {
    table.querySelector("[tabindex='0']").tabIndex = -1;
    target.tabIndex = 0;
  });
  return el("div", { class: "scroll" }, table);
}

function moveInGrid(event) {
  const [down, right] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
  if (down === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  const from = event.target.closest("td, th");
  const { rows } = event.currentTarget;
  let [row, column] = [from.parentNode.rowIndex, from.cellIndex];
  while (rows[(row += down)] && rows[0].cells[(column += right)]) {
    const next = rows[row].cells[column]?.querySelector("a");
    if (next) return next.focus();
  }
}

function gridKey() {
  const sample = (kind, text, meaning) => el("span", {}, el("span", { class: `sample ${kind}` }, text), ` ${meaning}`);
  return el("p", { class: "key" },
    sample("pass many", "✓ 120", "judged, all pass"),
    sample("pass few", "✓ 2", "too few to tell"),
    sample("fail", "✕ 3/120", "3 fail"),
    sample("fail", "✕ +9", "fail in other rows"),
    ["known", "differs", "stray", "unsupported"].map((mark) => sample(mark, MARKS.get(mark).sign, MARKS.get(mark).name)),
    el("a", { href: viewLink("key") }, "All signs"));
}
