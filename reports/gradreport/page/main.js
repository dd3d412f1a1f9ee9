const filters = byId("filters").elements;
let drawnFor = null;

function draw() {
  readState();
  // Opening a detail leaves the view as it is, and with it the focus and the scroll position.
  if (drawnFor !== link({})) {
    drawnFor = link({});
    const view = VIEWS.has(state.view) ? state.view : DEFAULTS.view;
    for (const tab of byId("views").children) {
      tab.href = link({ view: tab.dataset.view });
      tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
    }
    for (const name of ["q", "show", "run"]) if (filters[name].value !== state[name]) filters[name].value = state[name];
    const [found, content] = VIEWS.get(view)[1]();
    byId("found").textContent = found;
    fill(byId("view"), content);
  }
  drawDetail();
}

function replaceState(changes) {
  history.replaceState(null, "", link(changes));
  draw();
}

// A table is one stop for the Tab key, and the arrows move within it.
function moveInGrid(event) {
  const [down, right] = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key] ?? [];
  const cell = event.target.closest("td");
  if (!cell || down === undefined || event.altKey) return;
  event.preventDefault();
  const { rows } = cell.closest("table");
  let [row, column] = [cell.parentNode.rowIndex, cell.cellIndex];
  while (rows[(row += down)] && (column += right) > 0 && column < rows[0].cells.length) {
    const next = rows[row].cells[column]?.querySelector("a");
    if (next) {
      [event.target.tabIndex, next.tabIndex] = [-1, 0];
      return next.focus();
    }
  }
}

const option = (value, text) => el("option", { value }, text);
fill(byId("views"), [...VIEWS].map(([view, [title]]) => el("a", { "data-view": view }, title)));
fill(filters.show, option("", "everything"), option("broken", "fail, crash or error"), DATA.verdicts.map((each) => option(each, nameOf(each))));
fill(filters.run, option("", "all"), DATA.runs.map((run) => option(run.position, run.label)));
filters.run.parentNode.hidden = DATA.runs.length === 1;

byId("filters").oninput = (event) => replaceState({ [event.target.name]: event.target.value });
byId("filters").onsubmit = (event) => event.preventDefault();
byId("view").onkeydown = moveInGrid;
byId("detail").onclose = () => state.open && !byId("detail").open && replaceState({});
document.onkeydown = (event) => {
  if (event.key !== "/" || event.target === filters.q) return;
  event.preventDefault();
  filters.q.focus();
};
window.onhashchange = draw;
drawScores();
draw();
