const NAMESPACES = /^((torch|ops|aten|tensor|nn|functional|f|x|special)(\.|::))+/;
const lower = (text) => text.trim().toLowerCase();

/** The rows that a name means, as in `max`, `torch.max`, `F.relu`, `mul_`, `aten::add.Tensor` or `VIEW-3`. */
function rowsNamed(typed) {
  const text = lower(typed).replace(/\(.*\)$/, "");
  const spelling = text.replace(/^(torch\.)?(nn\.)?functional\./, "f.").replace(/^(torch\.)?tensor\./, "x.");
  let bare = text.replace(NAMESPACES, "");
  if (/\baten\b/.test(text)) bare = bare.split(".")[0].replace(/^(linalg|special|fft)_/, "$1.");
  bare = bare.replace(/^_+|_+$/g, "");
  const having = (list, word) => ROWS.filter((row) => row.part === "ops" && OPERATORS.get(row.name)?.[list].some((each) => lower(each) === word));
  const exact = ROWS.filter((row) => lower(row.id) === text || (row.part !== "programs" && lower(row.name) === bare));
  const spelt = having("spellings", spelling);
  const found = spelt.length ? spelt : [...new Set([...exact, ...having("names", bare)])];
  return found.sort((a, b) => exact.includes(b) - exact.includes(a));
}

/** Operators whose name has the last word of this one in it, or is most of it. */
function rowsLike(typed) {
  const word = lower(typed).split(".").at(-1).replace(/^_+|_+$/g, "");
  const isLike = (name) => name.includes(word) || (word.includes(name) && 2 * name.length > word.length);
  return word ? ROWS.filter((row) => row.part === "ops" && isLike(lower(row.name))) : [];
}

function hasTheWords(...texts) {
  const text = lower(texts.join(" "));
  return lower(state.q).split(/\s+/).every((word) => text.includes(word));
}

const rowHasTheWords = (row) => hasTheWords(row.id, row.chapter, row.title);
const failureHasTheWords = (failure) => hasTheWords(failure.rule, failure.cause, failure.message, failure.case, failure.actual);

/** A name gives its rows alone. Other words are looked for in the rows' names, and in their failures. */
function searchedRows() {
  const named = rowsNamed(state.q);
  const isFound = (row) => rowHasTheWords(row) || row.own.some((entry) => entry.failure && failureHasTheWords(entry.failure));
  return (named.length ? named : ROWS.filter(isFound)).filter((row) => !state.chapter || row.chapter === state.chapter);
}
