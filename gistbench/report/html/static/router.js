// `#users?…` is the list and `#user?id=…` one user. Any other address is a place in the overview.

const overviewTitle = document.title;
const SCROLL_PAUSE_MS = 100;

function readAddress() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const section = byId(view === "users" ? "user-list" : view === "user" ? "user-view" : "overview");
  return { view, section, parameters: new URLSearchParams(query) };
}

async function route() {
  const { view, section, parameters } = readAddress();
  const [wanted, place] = [location.hash, history.state];
  const exploring = section !== byId("overview");
  drawnAddress = null;
  for (const id of ["overview", "user-list", "user-view"]) byId(id).hidden = id !== section.id;
  byId("explorer").hidden = !exploring;
  byId("users-link").ariaCurrent = exploring ? "page" : null;

  let linked = null;
  if (view === "users") linked = showUserList(parameters);
  else if (view === "user") linked = await showUser(parameters);
  else openThese(section, parameters.getAll("show"));
  if (location.hash !== wanted) return; // the reader has moved on meanwhile

  const heading = exploring ? section.querySelector("h1") : null;
  document.title = heading ? `${heading.textContent} · ${overviewTitle}` : overviewTitle;
  (linked ?? heading)?.focus({ preventScroll: true });
  if (place) restorePlace(section, place);
  else if (linked) linked.scrollIntoView({ block: view === "users" ? "center" : "start" });
  else if (exploring || !view) scrollTo(0, 0);
  else byId(view)?.scrollIntoView();
  drawnAddress = wanted;
}

// The browser would restore a place before its view is drawn, so each history entry keeps its own.

function savePlace() {
  if (location.hash !== drawnAddress) return;
  const { section } = readAddress();
  const across = [...section.querySelectorAll(".scroll")].map(({ scrollLeft }) => scrollLeft);
  const link = [...section.querySelectorAll("a")].indexOf(document.activeElement);
  history.replaceState({ down: scrollY, across, link }, "");
}

function restorePlace(section, { down, across, link }) {
  section.querySelectorAll("a")[link]?.focus({ preventScroll: true });
  section.querySelectorAll(".scroll").forEach((table, n) => table.scrollTo(across[n] ?? 0, 0));
  scrollTo(0, down);
}

let scrollPause;
function savePlaceSoon() {
  clearTimeout(scrollPause); // browsers limit how often a page may change its history
  scrollPause = setTimeout(savePlace, SCROLL_PAUSE_MS);
}

function keepOverviewAddress({ target }) {
  const { section, parameters } = readAddress();
  const show = openParts(section);
  const isKept = String(show) === String(parameters.getAll("show"));
  if (section.contains(target) && !isKept) remember(target.closest("[id]").id, { show });
}

async function copyParagraph({ target }) {
  getSelection().selectAllChildren(byId("paragraph"));
  try {
    await navigator.clipboard.writeText(byId("paragraph").textContent);
    target.textContent = "Copied";
  } catch {
    target.textContent = "Selected: copy it from here";
  }
}

byId("copy")?.addEventListener("click", copyParagraph);
byId("copy")?.removeAttribute("hidden");
byId("overview").addEventListener("toggle", keepOverviewAddress, { capture: true });
history.scrollRestoration = "manual";
addEventListener("click", savePlace, { capture: true });
addEventListener("scroll", savePlaceSoon, { capture: true });
addEventListener("hashchange", route);
route();
