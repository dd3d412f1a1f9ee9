// Which backends get an operator or a rule wrong, in a few lines.
const [SUSPECTED, STRAY] = ["Suspected", "Blamed on another"];
const [RIGHT, THIN, UNJUDGED, ABSENT] = ["No fault found", "Too few cases to tell", "Not judged", "Not run"];
// A rule is also put to the test by other cases, which are counted only where they break it.
const [EXAMPLES_PASS, NO_EXAMPLE] = ["Its examples pass", "No example was run"];

function chip(run, mark, href, note) {
  return el("a", { class: `chip ${mark}`, href }, el("b", {}, mark ? signed(mark, run.label) : run.label), note && ` ${note}`);
}

/** Pairs of a heading and a chip that opens the failure. */
function faultsOf(run, row, { own, elsewhere, judged }) {
  const faulty = own.filter((entry) => entry.fault);
  const ownFailures = new Set(faulty.map((entry) => entry.failure));
  // Outside an operator's own cases, what goes wrong says more of the later steps than of it.
  const further = elsewhere.filter((entry) => row.part !== "ops" || !ownFailures.has(entry.failure));
  const headingOf = (entry) => (row.part === "ops" && entry.row !== row && entry.failure.isGuess ? SUSPECTED : capital(entry.fault));
  return [...groupsOf([...faulty, ...further], headingOf)].map(([heading, entries]) => {
    const [here, there] = [true, false].map((isHere) => entries.filter((entry) => (entry.row === row) === isHere));
    const failures = failuresAmong(here.length ? here : there);
    const [failure] = failures.find(([each]) => capital(faultOf(each.entries)) === heading) ?? failures[0] ?? [];
    const notes = [here.length && `${number(sum(here))} of ${number(judged)}`, there.length && `in ${counted(sum(there), here.length || row.part === "ops" ? "other case" : "case")}`];
    const href = failure ? failureLink(failure) : rowLink(row, { backend: [run.label] });
    return [heading, chip(run, marksOf(entries)[0][0], href, notes.filter(Boolean).join(", and "))];
  });
}

/** Every run stands under at least one heading. */
function standingsOf(run, row, cases) {
  const { stray, judged, marks } = cases;
  const href = rowLink(row, { backend: [run.label] });
  const found = faultsOf(run, row, cases);
  if (stray.length) found.push([STRAY, chip(run, "stray", href, `${number(sum(stray))} of ${number(judged)}`)]);
  if (found.length) return found;
  if (!judged) return [marks.length ? [UNJUDGED, chip(run, marks[0][0], href)] : [row.part === "rules" ? NO_EXAMPLE : ABSENT, chip(run, "", href)]];
  const passing = chip(run, "pass", href, counted(judged, row.part === "rules" ? "example" : "case"));
  passing.classList.toggle("few", judged < FEW);
  return [[row.part === "rules" ? EXAMPLES_PASS : judged < FEW ? THIN : RIGHT, passing]];
}

function answer(row) {
  const cases = Cases.of([row]);
  const groups = groupsOf(shownRuns.flatMap((run) => standingsOf(run, row, cases.in(run))), ([heading]) => heading);
  const headings = [...[...FAULTS.keys()].map(capital), SUSPECTED, STRAY, RIGHT, EXAMPLES_PASS, THIN, UNJUDGED, ABSENT, NO_EXAMPLE];
  const lines = headings.map((heading) => [heading, groups.get(heading)?.map(([, each]) => each)]);
  const none = groups.has("Wrong value") ? "none in its judged cases whose values are right" : "none in its judged cases";
  if (row.part === "ops" && cases.judged) lines[0][1] ??= el("span", { class: "quiet" }, none);
  return terms(lines, { class: "answer" });
}

const rowLinks = (lead, rows) => rows.length > 0 && el("p", { class: "names" }, lead, firstOf(rows, MOST_NAMES, (row) => rowAnchor(row)));

/** What the search means, above whatever view it narrows. */
function searchAnswer() {
  if (!state.q.trim()) return null;
  const named = rowsNamed(state.q);
  const similar = rowLinks("Similar names:", rowsLike(state.q).filter((row) => !named.includes(row)));
  if (named.length) {
    const title = (row) => el("h2", {}, rowAnchor(row), el("small", {}, ` ${row.title ?? ""}`));
    return [named.map((row) => el("article", { class: "panel" }, title(row), answer(row))), similar];
  }
  const unknown = `The suite has no operator or rule named “${state.q.trim()}”`;
  if (searchedRows().length) return [quiet(unknown, ". Below is what has these words in it."), similar];
  return [el("p", { class: "notice" }, unknown, ", so this report says nothing about it."), similar];
}
