// Each verdict has a sign of its own, so nothing rests on colour. The worst comes first.
const SIGNS = { fail: "✕", crash: "↯", error: "!", known: "◆", differs: "≈", pass: "✓", unjudged: "?", not_run: "○", unsupported: "∅" };
const nameOf = (verdict) => verdict.replace("_", " ");

function score(list) {
  const counts = Object.fromEntries(DATA.verdicts.map((verdict, at) => [verdict, list[at]]));
  const total = list.reduce((sum, count) => sum + count, 0);
  const judged = total - counts.unsupported - counts.error - counts.not_run - counts.unjudged;
  const present = Object.keys(SIGNS).filter((verdict) => counts[verdict]);
  return { counts, total, judged, present, worst: present[0] };
}

// Rounded down, so that 100% means all.
const percent = (part, whole) => (whole ? `${Math.floor((1000 * part) / whole) / 10}%` : "none");
const tag = (verdict, text) => el("span", { class: `tag ${verdict}` }, `${SIGNS[verdict]} ${text}`);
const inWords = ({ counts, present }) => present.map((each) => `${number(counts[each])} ${nameOf(each)}`);

function tags(scored) {
  return el("div", { class: "tags" }, inWords(scored).map((words, at) => tag(scored.present[at], words)));
}

function card(run) {
  const scored = score(run.counts);
  const { counts, judged, total } = scored;
  const figure = (value, label) => el("span", {}, el("b", {}, value), label);
  const segment = (verdict) => el("i", { class: verdict, style: `flex: ${counts[verdict]}` });
  const isAlone = DATA.runs.length === 1;
  return el("article", { class: "card" },
    el("div", {},
      el("h2", {}, isAlone ? run.conclusion : run.label),
      isAlone && el("p", { class: "quiet" }, run.extent),
      el("details", {},
        el("summary", {}, run.scope.length ? el("b", {}, `Partial run: ${run.scope.join("; ")}`) : "Full run"),
        [run.backend, ...run.declared, run.origin].map((line) => el("p", {}, line)))),
    el("div", { class: "figures" },
      figure(percent(counts.pass, judged), "correct"),
      figure(percent(judged, total), `of ${number(total)} judged`),
      figure(number(run.operators), "operators")),
    el("div", {},
      el("div", { class: "bar", "aria-hidden": "true" }, DATA.verdicts.filter((each) => counts[each]).map(segment)),
      tags(scored),
      !isAlone && run.excused > 0 && el("p", { class: "quiet" }, `The expectations file excused ${counted(run.excused, "failure")}.`)),
    run.notes.map(([heading, lines]) =>
      el("details", { open: isAlone ? "" : null }, el("summary", {}, heading), lines.map((line) => el("p", {}, el("code", {}, line))))));
}

function drawScores() {
  const [first] = DATA.runs;
  const subject = DATA.runs.length === 1 ? first.backend : counted(DATA.runs.length, "run");
  byId("subject").textContent = subject;
  document.title = `gradspec: ${subject}`;
  fill(byId("runs"),
    DATA.note && el("p", { class: "notice" }, DATA.note),
    el("div", { class: "cards" }, DATA.runs.map(card)),
    el("p", { class: "quiet" }, "Correct is the share of the judged cases that pass. Known, differing, unsupported and unjudged cases are never passes."));
}
