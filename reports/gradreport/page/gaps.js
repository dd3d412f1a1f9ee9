// What was not judged, and why.
const MOST_REASONS = 12;
const MOST_NAMES = 12;

const scopeOf = ({ limits, added }) => [...(limits.length ? limits : ["full run"]), ...added].join("; ");

function whyNoCase(run, row) {
  if (row.part === "ops" && run.operators && !run.operators.includes(row.name)) return "the backend declares no equivalent";
  if (state.mode || state.dtype) return "the run has none in this mode and dtype";
  return `the run has none (${run.parts.map(scopeOf).join(", and ")})`;
}

function withoutCases(rows, entries) {
  const ran = new Set(entries.map((entry) => entry.row));
  return rows.filter((row) => !ran.has(row) && (row.part === "ops" || rows.length === 1));
}

/** The lines for one run. With a single row, they do not name it. */
function gapsOf(run, rows) {
  const { all } = Cases.of(rows, [run]);
  const names = (some) => rows.length > 1 && el("div", { class: "names" }, firstOf(some, MOST_NAMES, (row) => rowAnchor(row, { backend: [run.label] })));
  const line = (lead, reason, some) => el("div", { class: "gap" }, lead, " ", reason, names(some));
  const rowsOf = (entries) => largestFirst(groupsOf(entries, (entry) => entry.row)).map(([row]) => row);
  const reasons = (entries) => largestFirst(groupsOf(entries, (entry) => `${entry.verdict} ${entry.reason}`)).map(([, some]) => some);
  const absent = groupsOf(withoutCases(rows, all), (row) => whyNoCase(run, row));
  const inPart = all.filter((entry) => isJudged(entry) && entry.reason);
  return present([
    [...absent].map(([why, some]) => line(el("span", { class: "tag" }, rows.length > 1 ? `No case of ${counted(some.length, "operator")}` : "No case"), why, some)),
    firstOf(reasons(all.filter((entry) => !isJudged(entry))), MOST_REASONS, (some) => line(tag(some[0].verdict, inWords(marksOf(some))), some[0].reason, rowsOf(some))),
    inPart.length && line(el("span", { class: "tag" }, `${number(sum(inPart))} judged in part`), inPart[0].reason, rowsOf(inPart)),
  ]);
}

function gapsByRun(rows) {
  const gaps = shownRuns.map((run) => [run.label, gapsOf(run, rows)]);
  return gaps.some(([, lines]) => lines.length) ? terms(gaps, { class: "ruled" }) : quiet("Every case was judged.");
}

function gapsView() {
  const rows = searchedRows();
  const part = (run) => {
    const cases = Cases.of(rows, [run]);
    const total = sum(cases.all);
    const absent = withoutCases(rows, cases.all).length;
    return el("details", { class: "gaps", open: shownRuns.length === 1 || state.q ? "" : null },
      el("summary", {}, el("b", {}, run.label), ` ${number(total - cases.judged)} of ${counted(total, "case")} not judged`,
        absent && rows.length > 1 && `, and no case of ${counted(absent, "operator")}`),
      gapsOf(run, rows));
  };
  return rows.length ? ["A case that was not judged is neither right nor wrong.", shownRuns.map(part)] : ["No row matches."];
}
