// All that the page shows follows from the address after its #, so a link keeps it.
const DEFAULTS = {
  view: RUNS.length === 1 ? "failures" : LATEST.length === 1 ? "history" : "scores",
  // The id of a row, whose page then takes the view's place.
  about: "",
  q: "",
  chapter: "",
  // Labels. With none, the latest run of each backend is shown.
  backend: [],
  mode: "",
  dtype: "",
  show: "",
  // The case and the run of the failure that is open.
  failure: "",
  of: "",
};
let state = DEFAULTS;
let shownRuns = LATEST;

function readState() {
  const given = new URLSearchParams(location.hash.slice(1));
  state = Object.fromEntries(Object.entries(DEFAULTS).map(([key, usual]) => [key, given.get(key) ?? usual]));
  state.backend = given.getAll("backend").flatMap((label) => RUN_BY_LABEL.get(label)?.label ?? []);
  if (!MODES.includes(state.mode)) state.mode = "";
  if (!DTYPES.includes(state.dtype)) state.dtype = "";
  if (!["broken", ...FAULTS.keys(), ...VERDICTS].includes(state.show)) state.show = "";
  shownRuns = state.backend.length ? RUNS.filter((run) => state.backend.includes(run.label)) : LATEST;
}

/** The present address with these changes, and with no failure open unless they open one. */
function link(changes) {
  const next = { ...state, failure: "", of: "", ...changes };
  if (next.about) next.view = "";
  const pairs = Object.entries(next).flatMap(([key, value]) => [value].flat().filter(Boolean).map((each) => [key, each]));
  return "#" + String(new URLSearchParams(pairs)).replace(/%2F|%3A|%2C/g, decodeURIComponent);
}

const rowLink = (row, changes = {}) => link({ about: row.id, q: "", chapter: "", ...changes });
const viewLink = (view, changes = {}) => link({ view, about: "", ...changes });
const failureLink = (failure) => link({ failure: failure.case, of: failure.run.label });
const rowAnchor = (row, changes) => el("a", { href: rowLink(row, changes) }, row.part === "programs" ? row.id : row.name);
