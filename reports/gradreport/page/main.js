let drawnFor = null;

function draw() {
  readState();
  // Opening a failure leaves the view as it is, and with it the focus and the scroll position.
  if (drawnFor !== link({})) {
    drawnFor = link({});
    const view = currentView();
    const [found, content] = view.draw();
    drawControls();
    fill(byId("answer"), view.filters.includes("q") && searchAnswer());
    byId("found").textContent = found;
    fill(byId("view"), content);
    document.title = `${view.title ?? state.about.split("/").at(-1)} · gradspec: ${byId("subject").textContent}`;
  }
  drawDetail();
}

/** All that is typed into the search at one go is one step for Back. */
function go(address, { isTyped = false } = {}) {
  history[isTyped && history.state?.isTyped ? "replaceState" : "pushState"]({ isTyped }, "", address);
  draw();
}

/** After a link, Back or Forward. Back returns the focus to the link that was followed. */
function arrive() {
  const place = () => state.about || state.view;
  const before = place();
  draw();
  if (place() === before || state.failure) return;
  const followed = [...byId("main").querySelectorAll("a")].find((each) => each.getAttribute("href") === history.state?.followed);
  if (followed) return followed.focus();
  if (!history.state) scrollTo(0, 0);
  if (!byId("views").contains(document.activeElement)) byId("main").focus({ preventScroll: true });
}

byId("controls").oninput = ({ target }) => go(linkAfter(target), { isTyped: target === controls.q });
byId("controls").onsubmit = (event) => {
  event.preventDefault();
  const [row] = rowsNamed(controls.q.value);
  if (row) location.hash = rowLink(row);
};
byId("detail").onclose = () => state.failure && !byId("detail").open && go(link({}));
document.onclick = ({ target }) => {
  const followed = target.closest("a")?.getAttribute("href");
  if (followed) history.replaceState({ followed }, "");
  if (!target.closest("#backends")) byId("backends").open = false;
};
document.onkeydown = (event) => {
  if (event.key === "Escape" && byId("backends").open) {
    byId("backends").open = false;
    byId("backends").firstElementChild.focus();
  }
  if (event.key !== "/" || event.target === controls.q || state.failure) return;
  event.preventDefault();
  controls.q.select();
  controls.q.focus();
};
window.onpopstate = arrive;
drawHeader();
fillControls();
draw();
