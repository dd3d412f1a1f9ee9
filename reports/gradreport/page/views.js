// Each view gives a line that says what it shows, and its content.
function failuresView() {
  const isNamed = rowsNamed(state.q).length > 0;
  const { own, stray, elsewhere } = Cases.of(isNamed ? searchedRows() : ROWS.filter((row) => [row.chapter, ""].includes(state.chapter))).asked;
  const isFound = ({ failure, row }) => failure && (isNamed || failureHasTheWords(failure) || rowHasTheWords(row));
  const entries = [...own, ...elsewhere, ...(isNamed ? [] : stray)].filter(isFound);
  const failures = failuresAmong(entries);
  if (failures.length) return [`${counted(failures.length, "distinct failure")} in ${counted(sum(entries), "case")}, the most harmful first.`, failureList(failures)];
  const { judged } = Cases.of(searchedRows());
  return [judged ? `No ${state.show ? "such " : ""}failure among ${counted(judged, "judged case")}.` : "No such case was judged."];
}

/** Operators come first, since every backend has those. */
function byChapter(rows) {
  return [...groupsOf([...rows].sort((a, b) => (b.part === "ops") - (a.part === "ops")), (row) => row.chapter)];
}

function mapView() {
  let count = 0;
  const line = (row) => {
    const cases = Cases.of([row]);
    if (cases.asked.isEmpty) return null;
    count += 1;
    return el("tr", {}, rowHead(el("a", { href: rowLink(row) }, row.name), row.title && el("small", {}, row.title)),
      shownRuns.map((run) => cell(cases.in(run), `${row.name} on ${run.label}`, rowLink(row, { backend: RUNS.length > 1 ? [run.label] : [] }))));
  };
  const body = ([chapter, rows]) => {
    const lines = present((rows[0].part === "ops" ? rows.sort((a, b) => (a.name < b.name ? -1 : 1)) : rows).map(line));
    return lines.length && el("tbody", {}, el("tr", {}, el("th", { scope: "rowgroup", colspan: shownRuns.length + 1 }, el("span", {}, chapter))), lines);
  };
  const bodies = byChapter(searchedRows()).map(body);
  return count ? [`${counted(count, "row")}.`, [gridKey(), grid("Operator or rule", shownRuns.map(runHead), bodies)]] : ["No row has such a case."];
}

function chaptersView() {
  const lines = present(byChapter(searchedRows()).map(([chapter, rows]) => {
    const cases = Cases.of(rows);
    return !cases.asked.isEmpty && el("tr", {}, rowHead(el("a", { href: viewLink("map", { chapter }) }, chapter)),
      shownRuns.map((run) => cell(cases.in(run), `${chapter} on ${run.label}`, viewLink("map", { chapter, backend: RUNS.length > 1 ? [run.label] : [] }))));
  }));
  if (!lines.length) return ["No chapter has such a case."];
  return ["The rows of the heat map, summed by chapter.", [gridKey(), grid("Chapter", shownRuns.map(runHead), el("tbody", {}, lines))]];
}

function keyView() {
  const sample = (kind, text) => el("span", { class: `sample ${kind}` }, text);
  const list = (title, pairs) => section(title, terms(pairs, { class: "ruled" }));
  return ["A case is one small program. Its results and gradients on a backend are compared with those of gradspec's reference.", [
    list("Verdicts", [...MARKS].map(([mark, { meaning }]) => [tag(mark), meaning])),
    list("Cells", [
      [sample("pass many", "✓ 120"), `All 120 judged cases pass. The green is paler below ${MANY} cases.`],
      [sample("pass few", "✓ 2"), `They pass, but fewer than ${FEW} were judged, which says little.`],
      [sample("fail", "✕ 3/120"), "The worst verdict, and how many of the 120 judged cases have it."],
      [sample("fail", "✕ +9"), "Nine cases of other rows fail, and are blamed on this operator or break this rule. They are also counted in their own rows."],
      [sample("unsupported", "∅ 45"), "45 cases were not judged. Under a pass, this shows that most were not."],
      [sample("", "·"), "The run has no case here."],
      ["With an outcome chosen", "A cell counts the cases with that outcome. One that has none loses its colour."],
    ]),
    list("What goes wrong", [...FAULTS].map(([fault, meaning]) => [capital(fault), meaning])),
    list("Other words", [
      ["Own cases", "An operator's row counts the cases that were written for it, and a rule's row the rule's examples. A program of many operators is in a row of programs."],
      ["Probably, suspected", "The case has several operators. The one that is named is a guess, from how the run's other cases fared."],
      ["Judged in part", "Rounding could hide one of the case's results or gradients. The rest was judged."],
      ["Smoke, standard", "Samples of the full suite. A filtered run, a shard and an incomplete run have only a part of it too."],
      ["Regression, fix", "A case that is worse than in the backend's run before, or that passes and did not."],
    ]),
    list("Modes", Object.entries(DATA.spec.modes)),
    list("Dtypes", [
      ["float32, complex64", "For a backend without double precision, these include the cases in float64 and complex128, which it runs in single."],
      ["mixed", "The operands have different dtypes."],
      ["unstated", "The spec's examples, searches and checks, whose ids name no dtype."],
    ]),
    list("Keyboard", [["/", "Goes to the search. Enter there opens the operator's page."], ["Arrows", "Move in a table."], ["Escape", "Closes a failure."]]),
  ]];
}

// With the filters that apply to each.
const WAYS = ["backend", "mode", "dtype"];
const VIEWS = new Map([
  ["scores", { title: "Scores", draw: scoresView, filters: WAYS }],
  ["failures", { title: "Failures", draw: failuresView, filters: [...WAYS, "q", "chapter", "show"] }],
  ["map", { title: "Heat map", draw: mapView, filters: [...WAYS, "q", "chapter", "show"] }],
  ["chapters", { title: "Chapters", draw: chaptersView, filters: [...WAYS, "q", "chapter", "show"] }],
  ["gaps", { title: "Not judged", draw: gapsView, filters: [...WAYS, "q", "chapter"] }],
  ["history", { title: "History", draw: historyView, filters: [...WAYS, "q", "chapter"] }],
  ["key", { title: "Key", draw: keyView, filters: [] }],
]);
if (LATEST.length === RUNS.length) VIEWS.delete("history");
const SUBJECT = { draw: subjectPage, filters: [...WAYS, "show"] };
const currentView = () => (state.about ? SUBJECT : VIEWS.get(state.view) ?? VIEWS.get(DEFAULTS.view));
