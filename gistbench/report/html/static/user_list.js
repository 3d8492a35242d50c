const PAGE = 100;
const naturally = new Intl.Collator("en", { numeric: true }).compare;

const users = board.users.map((user, position) => ({
  ...user,
  scores: user.figures.map(byMetric),
  evidence: byId(`evidence-${position}`),
}));
const someLackEvidence = users.some((u) => u.evidence) && users.some((u) => !u.evidence);

const listedMetric = () => board.metrics.find(({ key }) => key === byId("metric").selectedOptions[0].dataset.key);
const valuesOf = (user) => {
  const { key } = listedMetric();
  return user.scores.map((own) => own[key]);
};

function gapOf(user) {
  const rivals = valuesOf(user).filter((value, n) => value != null && !board.controls[n]);
  return rivals.length > 1 ? Math.max(...rivals) - Math.min(...rivals) : null;
}

// A model's key is its label, so the other keys begin with what no label does.
const allColumns = [
  { key: "", name: "User" },
  ...board.models.map((label, n) => ({
    key: label,
    name: label,
    value: (user) => valuesOf(user)[n],
    format: (value) => figureOf(listedMetric().heading, value),
    isModel: true,
  })),
  { key: " gap", name: "Gap", value: gapOf },
  { key: " unverified", name: "Unverified", value: unverifiedCount, format: unverifiedLink, ofEvidence: true },
  { key: " oracle", name: "Oracle", value: (user) => user.oracle, format: String, ofEvidence: true },
];
const listsEvidence = () => listedMetric().test === "evidence" || Boolean(list.unverified);
const columns = () => allColumns.filter((column) => !column.ofEvidence || listsEvidence());

const onlyControls = board.controls.every(Boolean);

// The list's state, by its names in the address. `unverified` is a reason, and `of` a model.
const list = { metric: "", q: "", sort: "", order: "", evidence: "", unverified: "", of: "", rows: "" };
const shown = () => Math.max(PAGE, Math.trunc(list.rows) || 0);
const userLinks = () => [...byId("user-table").querySelectorAll("[data-user]")];

function readList(parameters) {
  for (const name of Object.keys(list)) list[name] = parameters.get(name) ?? "";
  for (const name of ["metric", "unverified", "of"]) {
    if (![...byId(name).options].some(({ value }) => value === list[name])) list[name] = "";
    byId(name).value = list[name];
  }
  byId("search").value = list.q;
  byId("with-evidence").checked = Boolean(list.evidence);
  byId("with-evidence-label").hidden = !someLackEvidence;
}

/** Returns the link of the user whom the address points `at`, if any. */
function showUserList(parameters) {
  readList(parameters);
  const position = listedUsers().findIndex(({ id }) => id === parameters.get("at"));
  if (position >= shown()) list.rows = PAGE * Math.ceil((position + 1) / PAGE);
  drawUserList();
  // Among many models, the one that the reader chose may lie off to the right.
  byId("user-table").querySelector("[aria-sort]").scrollIntoView({ inline: "nearest" });
  return userLinks()[position];
}

const sortedColumn = () => columns().find((column) => column.key === list.sort) ?? allColumns[0];
const isDescending = () => (list.order ? list.order === "descending" : Boolean(sortedColumn().value));

/** The users that the list shows, in its order. Those with no value come last either way. */
function listedUsers() {
  const { value } = sortedColumn();
  const sign = isDescending() ? -1 : 1;
  const wanted = list.q.trim().toLowerCase();
  const byValue = (a, b) => (a == null) - (b == null) || sign * (a - b);
  return users
    .filter((user) => (wanted ? user.id.toLowerCase().includes(wanted) : user.tests[listedMetric().test]))
    .filter((user) => !list.unverified || unverifiedCount(user))
    .filter((user) => user.evidence || !list.evidence || !someLackEvidence)
    .sort((a, b) =>
      value ? byValue(value(a), value(b)) || naturally(a.id, b.id) : sign * naturally(a.id, b.id),
    );
}

function drawUserList() {
  const listed = listedUsers();
  fill(
    byId("user-table"),
    el("thead", {}, el("tr", {}, columns().map(sortingHeading))),
    el("tbody", {}, listed.slice(0, shown()).map(userRow)),
  );
  const { name, isModel } = sortedColumn();
  fill(byId("list-title"), `${listedMetric().name} `, isModel && ["of ", el("bdi", {}, name), ", "], "by user");
  byId("whose").textContent = list.of || byId("of").options[0].textContent.toLowerCase();
  byId("of-evidence").hidden = !listsEvidence();
  const all = count(users.length, "user");
  const some = `${listed.length.toLocaleString("en")} of ${all}`;
  byId("user-count").textContent = listed.length < users.length ? some : all;
  byId("more").hidden = listed.length <= shown();
}

function changeList(changes) {
  Object.assign(list, { rows: "" }, changes);
  remember("users", list);
  drawUserList();
}

function sortingHeading(column, position) {
  const order = column === sortedColumn() && (isDescending() ? "descending" : "ascending");
  const click = () => {
    const reversed = { descending: "ascending", ascending: "descending" }[order];
    if (list.of && column.isModel) byId("of").value = column.key;
    changeList({ sort: column.key, order: reversed ?? "", of: byId("of").value });
    byId("user-table").querySelectorAll("button")[position].focus();
  };
  const arrow = el("span", { class: "arrow", "aria-hidden": "true" });
  const button = el("button", { type: "button", click }, column.isModel ? modelName(column.name) : column.name, arrow);
  return el("th", { scope: "col", class: column.value && "number", "aria-sort": order }, button);
}

/** The models whose unverified interests are counted, those with the most for this user first. */
function modelsWithUnverified(user) {
  const isCounted = (label, n) => (list.of ? label === list.of : !board.controls[n] || onlyControls);
  return board.models
    .map((label, n) => ({ label, number: user.unverified[n][list.unverified || "any"] ?? 0 }))
    .filter(({ label, number }, n) => number && isCounted(label, n))
    .sort((a, b) => b.number - a.number);
}

function unverifiedCount(user) {
  if (!user.tests.evidence) return null;
  return modelsWithUnverified(user).reduce((sum, { number }) => sum + number, 0);
}

function unverifiedLink(number, user) {
  if (!number || !user.evidence) return String(number);
  const name = count(number, "unverified interest");
  return el("a", { href: userAddress(user, true), "aria-label": name }, String(number));
}

/** A user's page, which carries the list's state. It opens at an `unverified` interest, or else at
 * what lies behind the figure of the model that the list is sorted by. */
function userAddress(user, unverified) {
  const sorted = sortedColumn();
  const first = unverified ? modelsWithUnverified(user)[0]?.label : sorted.isModel && sorted.key;
  const reveal = unverified ? "unverified" : first ? "figure" : "";
  return address("user", { id: user.id, model: first ? startingModels(first) : [], reveal, ...list });
}

function userRow(user) {
  const sorted = sortedColumn();
  const href = userAddress(user, Boolean(list.unverified));
  const scoresOnly = someLackEvidence && !user.evidence && el("small", {}, "scores only");
  const cell = (column) => {
    const value = column.value(user);
    if (value == null) return el("td", { class: "number absent", "data-name": column.name }, "n/a");
    const meter = column.isModel && !listedMetric().signed && el("span", { class: "meter", style: `--share: ${100 * value}%` });
    const kind = column === sorted ? "number sorted" : "number";
    return el("td", { class: kind, "data-name": column.name }, (column.format ?? figure)(value, user), meter);
  };
  const name = el("th", { scope: "row" }, el("a", { href, "data-user": user.id }, el("bdi", {}, user.id)), scoresOnly);
  return el("tr", {}, name, columns().slice(1).map(cell));
}

byId("search").addEventListener("input", (event) => {
  byId("with-evidence").checked = false; // someone who looks for a user means any user
  changeList({ q: event.target.value, evidence: "" });
});
byId("with-evidence").addEventListener("change", (event) => {
  changeList({ evidence: event.target.checked ? "1" : "" });
});
byId("more").addEventListener("click", () => {
  const first = shown();
  changeList({ rows: first + PAGE });
  userLinks()[first].focus();
});
for (const name of ["metric", "unverified", "of"]) {
  byId(name).addEventListener("change", (event) => changeList({ [name]: event.target.value }));
}
byId("of").append(...board.models.map((label) => el("option", { value: label }, label)));
stickyHeadings.observe(byId("user-table"));
