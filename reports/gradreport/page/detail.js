function ruleText(id, isOpen) {
  const rule = RULES.get(id);
  if (!rule) return null;
  const text = el("div");
  text.innerHTML = rule.html; // From the spec, and never from a backend.
  return el("details", { class: "rule", open: isOpen ? "" : null }, el("summary", {}, `${id}: ${rule.title}`), text);
}

function reproduction(script) {
  const code = el("pre", { tabindex: "0" }, script);
  const copy = el("button", { type: "button", "aria-live": "polite" }, "Copy");
  copy.onclick = async () => {
    try {
      await navigator.clipboard.writeText(script);
      copy.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(code); // A page that is not served securely has no clipboard.
      copy.textContent = "Selected: press Ctrl+C";
    }
  };
  return [el("div", { class: "script" }, el("h3", {}, "Reproduction"), copy), code];
}

function headline(failure) {
  const harm = failure.verdict === "fail" && failure.harm ? `: ${failure.harm}` : "";
  return [tag(failure.verdict, nameOf(failure.verdict) + harm), " ", el("b", {}, [failure.rule, failure.cause].filter(Boolean).join(" ")), " ", failure.message];
}

function failureDetail(failure, { here = null, withRule = true } = {}) {
  const facts = {
    Expected: failure.expected,
    Actual: failure.actual,
    "Finite differences": failure.finite_differences,
    "CPU eager": failure.cpu_eager,
    Cases: number(failure.count),
    "Smallest case": failure.case,
    "In this cell": here,
    Note: failure.reproduces === false && "Alone, the script passes: it takes the cases before it too.",
  };
  return el("article", {},
    el("p", {}, headline(failure)),
    el("dl", {}, Object.entries(facts).map(([name, value]) => value && [el("dt", {}, name), el("dd", {}, value)])),
    withRule && ruleText(failure.rule, false),
    failure.script && reproduction(failure.script));
}

function cellDetail(run, row) {
  const cell = run.cells.get(row);
  if (!cell) return null;
  const order = [...run.byId.keys()];
  const failures = [...cell.failures].sort(([a], [b]) => order.indexOf(a) - order.indexOf(b));
  const ownRule = row.replace("rules/", "");
  return [`${rowName(row)} on ${run.label}`, [
    tags(score(cell.counts)),
    ruleText(ownRule, !failures.length),
    failures.map(([id, count, ids]) => {
      const failure = run.byId.get(id);
      const here = ids.join("\n") + (count > ids.length ? `\nand ${number(count - ids.length)} more` : "");
      return failureDetail(failure, { here, withRule: failure.rule !== ownRule });
    }),
    cell.lacks.length && [el("h3", {}, "Commonest reasons for not judging"),
      el("ul", {}, cell.lacks.map(([reason, count]) => el("li", {}, `${reason} (${number(count)})`)))],
  ]];
}

// `open` is a run's position, a colon, and a row or the position of a failure.
function drawDetail() {
  const dialog = byId("detail");
  const [, position, what] = state.open.match(/^(\d+):(.+)/s) ?? [];
  const run = DATA.runs[position];
  const failure = run?.byId.get(Number(what));
  const shown = failure ? [`${failure.cause} on ${run.label}`, failureDetail(failure)] : run && cellDetail(run, what);
  if (!shown) return dialog.close();
  const close = el("button", { type: "button" }, "Close");
  close.onclick = () => dialog.close();
  fill(dialog, el("header", {}, el("h2", { id: "detail-title" }, shown[0]), close), shown[1]);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}
