/**
 * @typedef {object} Row An operator, a rule or a kind of program.
 * @property {string} id Such as `ops/pow`. Its `part` and its `name` are on the two sides of the slash.
 * @property {Entry[]} own The cases whose ids start with it. Each case is in one row.
 * @property {Entry[]} charged Failing cases of other rows that are blamed on it, or break it.
 *
 * @typedef {object} Entry A line of the table that `counts.py` makes: `count` cases that went alike.
 * @property {object} run
 * @property {Row} row
 * @property {string} mode
 * @property {string} dtype
 * @property {string} verdict
 * @property {?string} fault Set if it was judged and did not pass.
 * @property {?object} failure
 * @property {?string} reason Why it was not judged, or only in part.
 * @property {?string} change How it differs from the run before, in which it stood as `was`.
 * @property {number} count
 */
const DATA = JSON.parse(byId("data").textContent);
const RULES = new Map(Object.entries(DATA.spec.rules));
const OPERATORS = new Map(Object.entries(DATA.spec.operators));

/** @type {Row[]} */
const ROWS = DATA.rows.map(([id, chapter]) => {
  const [part, name] = id.split("/");
  const title = part === "rules" ? RULES.get(name)?.title : undefined;
  return { id, part, name, chapter, title, own: [], charged: [] };
});
const ROW_BY_ID = new Map(ROWS.map((row) => [row.id, row]));
const RUNS = DATA.runs;
const RUN_BY_LABEL = new Map(RUNS.map((run) => [run.label, run]));

function unpack(run) {
  run.earlier = RUN_BY_LABEL.get(run.earlier);
  const failures = new Map(run.failures.map((failure) => [failure.id, failure]));
  for (const failure of run.failures) {
    Object.assign(failure, { run, script: DATA.scripts[failure.script], culprit: ROW_BY_ID.get(failure.culprit), entries: [] });
  }
  for (const [position, triples] of Object.entries(run.rows)) {
    const row = ROWS[position];
    for (let at = 0; at < triples.length; at += 3) {
      const [mode, dtype] = DATA.ways[triples[at]];
      const [verdict, fault, id, rule, reason, change, was] = run.outcomes[triples[at + 1]];
      const failure = failures.get(id);
      const entry = { run, row, mode, dtype, verdict, fault, failure, reason, change, was, count: triples[at + 2] };
      row.own.push(entry);
      failure?.entries.push(entry);
      for (const other of fault ? [failure?.culprit, ROW_BY_ID.get(`rules/${rule}`)] : []) {
        if (other && other !== row) other.charged.push(entry);
      }
    }
  }
}
RUNS.forEach(unpack);

const LATEST = RUNS.filter((run) => !RUNS.some((later) => later.earlier === run));
// A link with a backend's bare name still works once a second run has put a version into its label.
for (const run of LATEST) if (!RUN_BY_LABEL.has(run.name)) RUN_BY_LABEL.set(run.name, run);

/** The values that some case has, in their usual order. */
function among(values, usual) {
  return [...new Set([...usual.filter((each) => values.includes(each)), ...values])];
}
const MODES = among(DATA.ways.map(([mode]) => mode), Object.keys(DATA.spec.modes));
const DTYPES = among(DATA.ways.map(([, dtype]) => dtype), ["float64", "float32", "float16", "bfloat16", "complex128", "complex64", "int64", "bool", "mixed"]);
