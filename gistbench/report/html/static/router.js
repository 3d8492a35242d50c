// `#users?…` is the list and `#user?id=…` one user. Any other address is a place in the overview.

const overviewTitle = document.title;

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
  else if (parameters.has("place")) goToLandmark(section, parameters.get("place"));
  else if (linked) linked.scrollIntoView({ block: view === "users" ? "center" : "start" });
  else if (exploring || !view) scrollTo(0, 0);
  else byId(view)?.scrollIntoView();
  drawnAddress = wanted;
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
for (const change of ["scroll", "toggle", "change"]) addEventListener(change, savePlaceSoon, { capture: true });
addEventListener("hashchange", route);
route();
