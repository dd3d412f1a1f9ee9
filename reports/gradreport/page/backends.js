// What each run is, and its scores.
const gateNotes = (run, isOpen) => run.notes.map(([heading, lines]) =>
  el("details", { open: isOpen ? "" : null }, el("summary", {}, heading), lines.map((line) => el("p", {}, el("code", {}, line)))));

function card(run) {
  const cases = Cases.of(ROWS, [run]);
  const { judged, all } = cases;
  const marks = marksOf(all);
  const backend = [run.label];
  const operators = new Set(all.filter((entry) => entry.row.part === "ops" && isJudged(entry)).map((entry) => entry.row));
  const figure = (value, caption) => el("div", {}, el("b", {}, value), caption);
  const viewOf = (mark) => (NOT_JUDGED.includes(mark) ? viewLink("gaps", { backend }) : viewLink(mark === "pass" ? "map" : "failures", { backend, show: mark }));
  const since = run.earlier && [counted(sum(changed(cases, "regression")), "regression"), counted(sum(changed(cases, "fix")), "fix", "fixes")];
  return el("article", { class: "card", "aria-label": run.label },
    el("div", {},
      el("h2", {}, el("a", { href: viewLink("map", { backend }) }, run.label), !run.label.includes(run.version) && el("small", {}, ` ${run.version}`)),
      el("details", {},
        el("summary", {}, capital(run.parts.length > 1 ? `${run.parts.length} runs: ${run.parts.map((part) => limitsOf(part) || "full").join("; ")}` : run.parts[0].limits.join("; ") || "full run")),
        run.parts.map((part) => el("p", {}, `${capital(scopeOf(part))} (${part.origin})`)),
        [run.backend, `${run.conclusion} ${run.extent}`, ...run.declared].map((line) => el("p", {}, line)))),
    el("div", { class: "figures" },
      figure(percent(passed(cases), judged), "correct"),
      figure(number(judged), `judged, of ${number(sum(all))}`),
      figure(number(operators.size), "operators")),
    el("div", {},
      el("div", { class: "bar", "aria-hidden": "true" }, [...marks].sort(([a], [b]) => (b === "pass") - (a === "pass")).map(([mark, count]) => el("i", { class: mark, style: `flex: ${count}` }))),
      el("div", { class: "tags" }, marks.map(([mark, count]) => el("a", { href: viewOf(mark) }, tag(mark, inWords([[mark, count]]))))),
      run.excused > 0 && quiet(`The expectations file excused ${counted(run.excused, "case")}.`),
      since && el("p", {}, el("a", { href: viewLink("history", { backend }) }, `${since.join(" and ")} since ${run.earlier.label}`))),
    RUNS.length > 1 && gateNotes(run, false));
}

function scoresView() {
  const caution = shownRuns.length > 1 ? " Each backend is scored on its own cases, so the shares are no ranking." : "";
  return [
    `Correct is the share of the judged cases that pass.${caution}`,
    [el("div", { class: "cards" }, shownRuns.map(card)), DATA.note && quiet(DATA.note)],
  ];
}

function drawHeader() {
  const [first] = RUNS;
  const isAlone = RUNS.length === 1;
  byId("subject").textContent = LATEST.length === 1 ? LATEST[0].backend : counted(LATEST.length, "backend");
  fill(byId("verdict"), isAlone && [
    el("p", {}, el("b", {}, first.conclusion), ` ${first.extent} ${capital(first.parts.map(scopeOf).join(", and "))}.`),
    gateNotes(first, true),
  ]);
}
