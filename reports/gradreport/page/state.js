// All that the page shows follows from the address after its #, so a link keeps it.
const DEFAULTS = { view: DATA.runs.length > 1 ? "map" : "failures", q: "", show: "", run: "", open: "" };
let state = DEFAULTS;

function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  state = Object.fromEntries(Object.entries(DEFAULTS).map(([key, usual]) => [key, given.get(key) ?? usual]));
}

function link(changes) {
  const next = Object.entries({ ...state, open: "", ...changes });
  return "#" + new URLSearchParams(next.filter(([key, value]) => value !== DEFAULTS[key] || key === "view"));
}

function shownRuns() {
  const chosen = DATA.runs.filter((run) => String(run.position) === state.run);
  return chosen.length ? chosen : DATA.runs;
}

function isSearchedFor(...texts) {
  const text = texts.join(" ").toLowerCase();
  return state.q.toLowerCase().split(/\s+/).every((word) => text.includes(word));
}

function isShown(verdict) {
  if (state.show === "broken") return ["fail", "crash", "error"].includes(verdict);
  return !DATA.verdicts.includes(state.show) || state.show === verdict;
}
