// `#users?…` is the list and `#user?id=…` one user. Any other address is a place in the overview.

const overviewTitle = document.title;

async function route() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const parameters = new URLSearchParams(query);
  const exploring = view === "users" || view === "user";
  const returning = byId("overview").hidden && !exploring;
  byId("overview").hidden = exploring;
  byId("explorer").hidden = !exploring;
  byId("user-list").hidden = view !== "users";
  byId("user-view").hidden = view !== "user";
  byId("users-link").ariaCurrent = exploring ? "page" : null;
  document.title = overviewTitle;
  if (returning) byId(view || "top")?.scrollIntoView();
  if (!exploring) return;

  if (view === "users") showUserList(parameters);
  else await showUser(parameters);
  const section = byId(view === "users" ? "user-list" : "user-view");
  const heading = section.querySelector("h1");
  if (!heading || section.hidden) return; // the reader has moved on meanwhile
  document.title = `${heading.textContent} · ${overviewTitle}`;
  scrollTo(0, 0);
  const linked = section.querySelector(".interest[open] > summary");
  (linked ?? heading).focus({ preventScroll: true });
  linked?.scrollIntoView();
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
addEventListener("hashchange", route);
route();
