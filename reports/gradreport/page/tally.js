// Every number on the page is a sum of entries, and all are selected here.
const sum = (entries) => entries.reduce((total, entry) => total + entry.count, 0);
const isJudged = (entry) => !NOT_JUDGED.includes(entry.verdict);
const isFailing = (entry) => ["fail", "crash"].includes(entry.verdict);

function groupsOf(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    groups.get(key)?.push(item) ?? groups.set(key, [item]);
  }
  return groups;
}

const largestFirst = (groups) => [...groups].sort(([, a], [, b]) => sum(b) - sum(a));

/** The cases of some rows in some runs, as far as the filters for the mode and the dtype let them through. */
class Cases {
  /**
   * @param {Entry[]} own Those of these rows, but for the stray ones.
   * @param {Entry[]} stray Failing cases of these operators that are blamed on none of them.
   * @param {Entry[]} elsewhere Failing cases of other rows that are blamed on these, or break them.
   */
  constructor(own = [], stray = [], elsewhere = []) {
    Object.assign(this, { own, stray, elsewhere });
  }

  static of(rows, runs = shownRuns) {
    const inside = new Set(rows);
    const isSelected = ({ run, mode, dtype }) => runs.includes(run) && [mode, ""].includes(state.mode) && [dtype, ""].includes(state.dtype);
    const isStray = ({ row, fault, failure }) => row.part === "ops" && fault && (failure?.culprit ? !inside.has(failure.culprit) : failure?.isOfAnyWrite);
    const all = rows.flatMap((row) => row.own.filter(isSelected));
    const charged = new Set(rows.flatMap((row) => row.charged.filter((entry) => isSelected(entry) && !inside.has(entry.row))));
    return new Cases(all.filter((entry) => !isStray(entry)), all.filter(isStray), [...charged]);
  }

  where(test) {
    return new Cases(this.own.filter(test), this.stray.filter(test), this.elsewhere.filter(test));
  }

  in(run) {
    return this.where((entry) => entry.run === run);
  }

  /** Those that the filter "Show" asks for. */
  get asked() {
    const { show } = state;
    return this.where((entry) => !show || [entry.verdict, entry.fault].includes(show) || (show === "broken" && (isFailing(entry) || entry.verdict === "error")));
  }

  get all() {
    return [...this.own, ...this.stray];
  }

  get isEmpty() {
    return !(this.own.length || this.stray.length || this.elsewhere.length);
  }

  get judged() {
    return sum(this.all.filter(isJudged));
  }

  /** Pairs of a mark and its count, the worst first. */
  get marks() {
    return marksOf(this.own, this.stray);
  }
}

function marksOf(entries, stray = []) {
  const groups = groupsOf(entries, (entry) => entry.verdict).set("stray", stray);
  return [...MARKS.keys()].filter((mark) => groups.get(mark)?.length).map((mark) => [mark, sum(groups.get(mark))]);
}

const inWords = (marks) => marks.map(([mark, count]) => `${number(count)} ${MARKS.get(mark).name}`).join(", ");
