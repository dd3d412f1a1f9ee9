const MOST_FAILURES = 100;

/** The commonest among its cases. */
const faultOf = (entries) => largestFirst(groupsOf(entries, (entry) => entry.fault))[0][0];

function headline(failure, entries) {
  const { verdict, cause, isGuess, message = "" } = failure;
  const fault = ["fail", "known"].includes(verdict) && faultOf(entries);
  const words = fault ? `${verdict === "known" ? "known: " : ""}${fault}` : undefined;
  return [tag(verdict, words), " ", isGuess && "probably ", el("b", {}, cause), `: ${message}`];
}

/** Pairs of a failure and those of the entries that show it, the most harmful first. */
function failuresAmong(entries) {
  const groups = largestFirst(groupsOf(entries.filter((entry) => entry.failure), (entry) => entry.failure));
  return groups.sort(([a], [b]) => a.rank[0] - b.rank[0] || a.rank[1] - b.rank[1]);
}

/** `row` is that of the page, if the list is on one. */
function failureList(failures, row) {
  const isOfAnother = ({ ops }) => row?.part === "ops" && ops.length > 0 && !ops.includes(row.name);
  const item = ([failure, entries]) => el("a", { href: failureLink(failure) },
    el("span", {}, headline(failure, entries)),
    el("span", { class: "quiet count" }, RUNS.length > 1 && `${failure.run.label}, `, counted(sum(entries), "case")),
    isOfAnother(failure)
      ? el("span", { class: "values" }, `Its script shows it with ${failure.ops.join(", ")}.`)
      : failure.expected && el("code", { class: "values" }, `expected ${failure.expected}, got ${failure.actual}`));
  return el("div", { class: "failures" }, firstOf(failures, MOST_FAILURES, item));
}

function ruleText(id) {
  const text = el("div", { class: "rule" });
  text.innerHTML = RULES.get(id).html; // From the spec, and never from a backend.
  return text;
}

function blameOf({ isGuess, culprit, ops }) {
  if (!isGuess) return culprit && rowAnchor(culprit);
  const uses = ops.length ? `The script uses ${ops.join(", ")}. ` : "";
  return ["Probably ", rowAnchor(culprit), `. ${uses}Which operator is at fault is a guess, from how the run's other cases fared.`];
}

function failureDetail(failure) {
  const { entries, script, rule, examples } = failure;
  const code = (text) => text && el("code", {}, text);
  const by = (key) => largestFirst(groupsOf(entries, (entry) => entry[key]));
  const shares = (key) => by(key).map(([value, some]) => `${value} (${number(sum(some))})`).join(", ");
  const place = ([row, some]) => el("div", {}, rowAnchor(row), ` (${number(sum(some))}), such as `, code(examples[row.id]));
  return [
    el("p", {}, headline(failure, entries)),
    terms([
      ["Expected", code(failure.expected)],
      ["Actual", code(failure.actual)],
      ["Finite differences", code(failure.finite_differences)],
      ["CPU eager", failure.cpu_eager],
      ["Blamed on", blameOf(failure)],
      ["Backend", failure.run.backend],
      ["Smallest case", code(failure.case)],
    ]),
    script ? [
      el("div", { class: "heading" }, el("h3", {}, "A script that shows it"), copyButton("Copy script", () => script)),
      failure.reproduces === false && el("p", { class: "notice" }, "Alone, the script passes: it takes the cases before it too."),
      el("pre", { tabindex: "0" }, script),
    ] : quiet("This failure has no script."),
    RULES.has(rule) && el("details", {}, el("summary", {}, `The rule ${rule}: ${RULES.get(rule).title}`), ruleText(rule)),
    section(`Seen in ${counted(sum(entries), "case")}`, terms([["Modes", shares("mode")], ["Dtypes", shares("dtype")], ["Cases of", firstOf(by("row"), 8, place)]])),
  ];
}

function drawDetail() {
  const dialog = byId("detail");
  if (!state.failure) return dialog.close();
  const failure = RUN_BY_LABEL.get(state.of)?.failures.find((each) => each.case === state.failure);
  const close = el("button", { type: "button", autofocus: "" }, "Close");
  close.onclick = () => dialog.close();
  const title = failure ? `${failure.isGuess ? "Probably " : ""}${failure.cause} on ${failure.run.label}` : "No such failure";
  fill(dialog,
    el("header", { class: "heading" }, el("h2", { id: "detail-title" }, title), copyButton("Copy link", () => location.href), close),
    failure ? failureDetail(failure) : el("p", {}, `This report shows no failure of ${state.of} by the case ${state.failure}. The link may be to an older report.`));
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}
