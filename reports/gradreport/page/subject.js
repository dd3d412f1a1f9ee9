// The page of an operator, a rule or a kind of program.
const withCode = (text) => text.split("`").map((each, at) => (at % 2 ? el("code", {}, each) : each));

function breakdown(row, cases, key, values) {
  const used = values.filter((value) => !cases.where((entry) => entry[key] === value).isEmpty);
  const line = (run) => el("tr", {}, rowHead(run.label), used.map((value) =>
    cell(cases.in(run).where((entry) => entry[key] === value), `${run.label} in ${value}`, link({ backend: [run.label], [key]: value }))));
  const head = (value) => columnHead(value, null, key === "mode" ? DATA.spec.modes[value] ?? null : null);
  const runs = shownRuns.filter((run) => !cases.in(run).isEmpty);
  return el("div", { "aria-label": `By ${key}`, role: "group" }, grid(capital(key), used.map(head), el("tbody", {}, runs.map(line))));
}

function definition({ name, part }) {
  if (part === "rules") return RULES.has(name) && section("The rule", ruleText(name));
  if (part !== "ops" || !OPERATORS.has(name)) return null;
  const { facts, code, helpers } = OPERATORS.get(name);
  return section("Definition",
    terms(Object.entries(facts).map(([title, text]) => [title, withCode(text)])),
    el("pre", { tabindex: "0" }, code),
    helpers.length && el("details", {}, el("summary", {}, "What it uses"), el("pre", { tabindex: "0" }, helpers.map((each) => DATA.spec.helpers[each]).join("\n\n"))),
    quiet("To run its cases: ", el("code", {}, `gradspec run --ops ${name} --own`)));
}

function strayList(entries) {
  const blamed = groupsOf(entries, (entry) => entry.run);
  const reason = ([failure, some]) => el("div", {}, `${counted(sum(some), "case")}, probably by `,
    failure.culprit ? rowAnchor(failure.culprit, { backend: [failure.run.label] }) : el("a", { href: failureLink(failure) }, "a fault of any write"),
    ", such as ", el("code", {}, failure.examples[some[0].row.id]));
  return terms([...blamed].map(([run, some]) => [run.label, failuresAmong(some).map(reason)]), { class: "ruled" });
}

function subjectPage() {
  const row = ROW_BY_ID.get(state.about);
  if (!row) {
    const name = state.about.split("/").at(-1);
    return ["", [el("p", { class: "notice" }, `The suite has no “${name}”, so this report says nothing about it.`), rowLinks("Similar names:", rowsLike(name))]];
  }
  const cases = Cases.of([row]);
  const { own, stray, elsewhere } = cases.asked;
  const failures = failuresAmong([...own, ...elsewhere]);
  const siblings = row.part === "ops" ? rowsNamed(row.name.replace(/^(?!linalg|special|fft)(\w+)\..*/, "$1")).filter((each) => each !== row) : [];
  const changes = histories([row]);
  return ["", [
    el("div", { class: "heading" },
      el("h2", { class: "title" }, row.part === "programs" ? row.id : row.name, el("small", {}, ` ${row.title ?? row.chapter}`)),
      copyButton("Copy link", () => location.href)),
    rowLinks("Other operators of this name:", siblings),
    el("div", { class: "panel" }, answer(row)),
    failures.length > 0 && section("Failures", quiet("Open one for the script that shows it."), failureList(failures, row)),
    stray.length > 0 && section("Cases that are blamed on another operator", strayList(stray)),
    !cases.isEmpty && section("By mode and dtype", gridKey(), el("div", { class: "pair" }, breakdown(row, cases, "mode", MODES), breakdown(row, cases, "dtype", DTYPES))),
    section("Not judged", gapsByRun([row])),
    changes.length > 0 && section("History", changes),
    definition(row),
  ]];
}
