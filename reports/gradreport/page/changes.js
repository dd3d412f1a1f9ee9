// The runs of one backend: the trend, and what changed from each to the next.
const CHANGES = new Map([["regression", "Regressions"], ["fix", "Fixes"], ["other", "Other changes"]]);
const MOST_CHANGES = 10;

const historyOf = (run) => (run ? [...historyOf(run.earlier), run] : []);
const changed = (cases, change) => [...cases.all, ...cases.elsewhere].filter((entry) => entry.change === change);
const passed = (cases) => sum(cases.own.filter((entry) => entry.verdict === "pass"));

function changeList(entries) {
  const groups = largestFirst(groupsOf(entries, ({ was, verdict, failure, row }) => `${was} ${verdict} ${failure ? failure.id : row.id}`));
  return el("div", {}, firstOf(groups, MOST_CHANGES, ([, some]) => {
    const [{ was, verdict, failure, row }] = some;
    const what = failure ? el("a", { href: failureLink(failure) }, `${failure.isGuess ? "probably " : ""}${failure.cause}: ${failure.message}`) : rowAnchor(row);
    return el("div", { class: "gap" }, what, el("span", { class: "quiet" }, ` ${counted(sum(some), "case")}, from ${was} to ${MARKS.get(verdict).name}`));
  }));
}

function trend(runs, rows) {
  const all = runs.map((run) => Cases.of(rows, [run]));
  const wrongShare = (cases) => (cases.judged ? 1 - passed(cases) / cases.judged : 0);
  const worst = Math.max(...all.map(wrongShare)) || 1;
  const line = (run, at) => {
    const cases = all[at];
    const bar = wrongShare(cases) > 0 && el("i", { class: "trend", style: `width: ${(100 * wrongShare(cases)) / worst}%` });
    const changes = ["regression", "fix"].map((change) => (run.earlier ? number(sum(changed(cases, change))) : ""));
    return el("tr", {}, rowHead(run.label, el("small", {}, run.parts.map(scopeOf).join(", and "))),
      [percent(passed(cases), cases.judged), number(cases.judged), [number(cases.judged - passed(cases)), bar], ...changes].map((each) => el("td", {}, each)));
  };
  const heads = ["Run", "Correct", "Judged", "Do not pass", "Regressions", "Fixes"].map((each) => columnHead(each));
  return el("div", { class: "scroll", tabindex: "0" }, el("table", { class: "plain" }, el("thead", {}, el("tr", {}, heads)), el("tbody", {}, runs.map(line))));
}

function step(run, rows, isOpen) {
  const cases = Cases.of(rows, [run]);
  const lists = [...CHANGES].map(([change, title]) => [title, changed(cases, change)]).filter(([, entries]) => entries.length);
  return el("details", { open: isOpen ? "" : null },
    el("summary", {}, `From ${run.earlier.label} to ${run.label}`),
    lists.length ? terms(lists.map(([title, entries]) => [title, changeList(entries)]), { class: "ruled" }) : quiet("No case that both runs have has changed."));
}

/** For each backend that is shown and has earlier runs. */
function histories(rows) {
  const newest = shownRuns.filter((run) => run.earlier && !shownRuns.some((other) => historyOf(other.earlier).includes(run)));
  return newest.filter((last) => !Cases.of(rows, historyOf(last)).isEmpty).map((last) => {
    const runs = historyOf(last);
    const backend = runs.map((run) => run.label);
    return el("article", { class: "history" },
      trend(runs, rows),
      el("p", {}, el("a", { href: state.about ? link({ backend }) : viewLink("map", { backend }) }, "Show these runs side by side")),
      runs.slice(1).reverse().map((run) => step(run, rows, run === last)));
  });
}

function historyView() {
  const found = histories(searchedRows());
  return [found.length ? "The oldest run comes first. Changes are counted on the cases that two runs have in common." : "No backend has several runs of these cases.", found];
}
