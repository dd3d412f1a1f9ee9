const MOST_FAILURES = 500;
const rowName = (row) => row.replace(/^(ops|rules)\//, "");
const wordsOf = (failure) => [failure.rule, failure.cause, failure.message, failure.case, failure.actual, failure.harm];

function failuresView() {
  const all = shownRuns().flatMap((run) => {
    const rows = new Map(run.failures.map((failure) => [failure.id, []]));
    for (const [row, cell] of run.cells) for (const [id] of cell.failures) rows.get(id).push(row);
    return run.failures
      .filter((failure) => isShown(failure.verdict) && isSearchedFor(...wordsOf(failure), ...rows.get(failure.id)))
      .map((failure) => ({ run, failure }));
  });
  all.sort(({ failure: a }, { failure: b }) => a.rank.map((each, at) => each - b.rank[at]).find(Boolean) ?? 0);
  const item = ({ run, failure }) => el("li", {},
    el("a", { href: link({ open: `${run.position}:${failure.id}` }) },
      el("span", {}, headline(failure)),
      el("span", { class: "quiet" }, DATA.runs.length > 1 && `${run.label}, `, counted(failure.count, "case")),
      failure.expected && el("code", { class: "values" }, `expected ${failure.expected}, got ${failure.actual}`)));
  const rest = all.length > MOST_FAILURES ? ` The first ${MOST_FAILURES} are shown: search for the rest.` : "";
  return [
    all.length ? `${counted(all.length, "distinct failure")}, silently wrong results first.${rest}` : "No failure to show.",
    el("ul", { class: "failures" }, all.slice(0, MOST_FAILURES).map(item)),
  ];
}

function grid(corner, bodies) {
  const head = (run) => el("th", { scope: "col", style: `width: ${80 / shownRuns().length}%` }, run.label, el("small", {}, run.scope.map((each) => each.split(" ")[0]).join(", ")));
  const table = el("table", {}, el("thead", {}, el("tr", {}, el("th", { scope: "col" }, corner), shownRuns().map(head))), bodies);
  table.querySelector("a")?.setAttribute("tabindex", "0");
  return el("div", { class: "scroll" }, table);
}

function gridCell(counts, name, href, textOf) {
  if (!counts) return el("td", { title: "no case was run" }, "·");
  const scored = score(counts);
  const label = `${name}: ${inWords(scored).join(", ")}`;
  const style = `--share: ${(100 * scored.counts[scored.worst]) / scored.total}%`;
  return el("td", { class: scored.worst, style }, el("a", { href, tabindex: "-1", title: label, "aria-label": label }, SIGNS[scored.worst], " ", textOf(scored)));
}

function isRowShown(row, chapter) {
  const cells = shownRuns().map((run) => [run, run.cells.get(row)]).filter(([, cell]) => cell);
  const words = state.q ? cells.flatMap(([run, cell]) => cell.failures.map(([id]) => run.byId.get(id).message)) : [];
  return cells.some(([, cell]) => score(cell.counts).present.some(isShown))
    && isSearchedFor(row, chapter, RULES.get(rowName(row))?.title, ...words);
}

function mapView() {
  const rows = DATA.rows.filter(([row, chapter]) => isRowShown(row, chapter));
  const textOf = ({ counts, worst, total }) => [number(counts[worst]), counts[worst] < total && el("small", {}, `/${number(total)}`)];
  const line = ([row]) => el("tr", {},
    el("th", { scope: "row" }, rowName(row), " ", el("small", {}, RULES.get(rowName(row))?.title)),
    shownRuns().map((run) => gridCell(run.cells.get(row)?.counts, `${rowName(row)} on ${run.label}`, link({ open: `${run.position}:${row}` }), textOf)));
  const body = (chapter) => {
    const own = rows.filter((row) => row[1] === chapter);
    const title = el("th", { scope: "rowgroup", colspan: shownRuns().length + 1 }, el("span", {}, chapter));
    return own.length && el("tbody", {}, el("tr", {}, title), own.map(line));
  };
  const legend = Object.entries(SIGNS).map(([verdict, sign]) => `${sign}\u00a0${nameOf(verdict)}`).join(", ");
  // Operators come first, since every backend has those.
  const isOfOperators = (chapter) => DATA.rows.some(([row, own]) => own === chapter && row.startsWith("ops/"));
  const chapters = [...DATA.chapters].sort((a, b) => isOfOperators(b) - isOfOperators(a));
  return [
    rows.length ? `A cell counts its worst verdict, out of its cases: ${legend}.` : "No row to show.",
    rows.length && grid("Operator or rule", chapters.map(body)),
  ];
}

function chaptersView() {
  const hasShown = (chapter) => shownRuns().some((run) => run.chapters.has(chapter) && score(run.chapters.get(chapter)).present.some(isShown));
  const chapters = DATA.chapters.filter((chapter) => isSearchedFor(chapter) && hasShown(chapter));
  const textOf = ({ counts, judged, total }) => judged > 0 && [percent(counts.pass, judged), el("small", {}, ` (${percent(judged, total)})`)];
  const line = (chapter) => el("tr", {}, el("th", { scope: "row" }, chapter),
    shownRuns().map((run) => gridCell(run.chapters.get(chapter), `${chapter} on ${run.label}`, link({ view: "map", q: chapter }), textOf)));
  return [
    chapters.length ? "The share of the judged cases that pass, and in brackets the share that was judged." : "No chapter to show.",
    chapters.length && grid("Chapter or family", el("tbody", {}, chapters.map(line))),
  ];
}

const VIEWS = new Map([
  ["failures", ["Failures", failuresView]],
  ["map", ["Heat map", mapView]],
  ["chapters", ["Chapters", chaptersView]],
]);
