// The tabs, the search and the filters.
const controls = byId("controls").elements;

function fillControls() {
  const option = (value, text = value) => el("option", { value }, text);
  fill(byId("views"), [...VIEWS].map(([view, { title }]) => el("a", { "data-view": view }, title)));
  fill(controls.mode, option("", "All modes"), MODES.map((each) => option(each)));
  fill(controls.dtype, option("", "All dtypes"), DTYPES.map((each) => option(each)));
  fill(controls.show, option("", "All outcomes"), option("broken", "fail, crash or error"),
    el("optgroup", { label: "What goes wrong" }, [...FAULTS.keys()].map((each) => option(each))),
    el("optgroup", { label: "Verdict" }, VERDICTS.filter((each) => !FAULTS.has(each)).map((each) => option(each, MARKS.get(each).name))));
  fill(byId("backends").lastElementChild, RUNS.map((run) => el("label", {}, el("input", { type: "checkbox", name: "backend", value: run.label }), run.label)));
}

const boxes = () => [...byId("backends").querySelectorAll("input")];

function drawControls() {
  const view = currentView();
  for (const tab of byId("views").children) {
    tab.href = viewLink(tab.dataset.view);
    tab.ariaCurrent = VIEWS.get(tab.dataset.view) === view ? "page" : null;
  }
  const choices = { backend: RUNS, mode: MODES, dtype: DTYPES };
  const isOffered = (name) => view.filters.includes(name) && choices[name]?.length !== 1;
  const typed = view.filters.includes("q") ? state.q : "";
  if (controls.q.value !== typed) controls.q.value = typed;
  for (const name of ["mode", "dtype", "show"]) Object.assign(controls[name], { value: state[name], hidden: !isOffered(name) });
  for (const box of boxes()) box.checked = state.backend.includes(box.value);
  const { length } = state.backend;
  byId("backends").hidden = !isOffered("backend");
  byId("backends").firstElementChild.textContent = length === 1 ? state.backend[0] : length ? `${length} backends` : "All backends";
  const set = view.filters.filter((name) => name !== "q" && state[name].length);
  const undo = (name) => el("a", { class: "chip", href: link({ [name]: DEFAULTS[name] }), "aria-label": `Remove the filter by ${name}` },
    `Only ${name === "show" ? controls.show.selectedOptions[0].text : [state[name]].flat().join(", ")} ×`);
  fill(byId("narrowed"), set.map(undo));
}

/** The address that a change to a control leads to. */
function linkAfter({ name, value }) {
  if (name === "backend") return link({ backend: boxes().filter((box) => box.checked).map((box) => box.value) });
  if (name === "q" && !currentView().filters.includes("q")) return viewLink("map", { q: value });
  return link({ [name]: value });
}
