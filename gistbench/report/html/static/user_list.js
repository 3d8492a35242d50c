const PAGE = 100;
const naturally = new Intl.Collator("en", { numeric: true }).compare;

const users = board.users.map((user, position) => {
  const scores = user.figures.map(byMetric);
  const values = scores.map((own) => own[board.ranked_by]);
  const rivals = values.filter((value, n) => value != null && !board.controls[n]);
  const gap = rivals.length > 1 ? Math.max(...rivals) - Math.min(...rivals) : null;
  return { ...user, scores, values, gap, evidence: byId(`evidence-${position}`) };
});
const someLackEvidence = users.some((u) => u.evidence) && users.some((u) => !u.evidence);

// A model's key is its label, so the other keys begin with what no label does.
const columns = [
  { key: "", heading: () => "User" },
  ...board.models.map((label, n) => ({
    key: label,
    heading: () => modelName(label),
    value: (user) => user.values[n],
    isModel: true,
  })),
  { key: " gap", heading: () => "Gap", value: (user) => user.gap },
  { key: " oracle", heading: () => "Oracle", value: (user) => user.oracle, format: String },
];

const list = { q: "", sort: "", order: "", evidence: "" };
let shown = PAGE;

function showUserList(parameters) {
  for (const name of Object.keys(list)) list[name] = parameters.get(name) ?? "";
  byId("search").value = list.q;
  byId("with-evidence").checked = Boolean(list.evidence);
  byId("with-evidence-label").hidden = !someLackEvidence;
  drawUserList();
  // On a narrow screen, the model that the reader chose may lie off to the right.
  byId("user-table").querySelector("[aria-sort]").scrollIntoView({ inline: "end" });
}

const sortedColumn = () => columns.find((column) => column.key === list.sort) ?? columns[0];
const isDescending = () => (list.order ? list.order === "descending" : Boolean(sortedColumn().value));

/** The users that the list shows, in its order. Those with no value come last either way. */
function listedUsers() {
  const { value } = sortedColumn();
  const sign = isDescending() ? -1 : 1;
  const wanted = list.q.trim().toLowerCase();
  const byValue = (a, b) => (a == null) - (b == null) || sign * (a - b);
  return users
    .filter((user) => user.id.toLowerCase().includes(wanted))
    .filter((user) => user.evidence || !list.evidence || !someLackEvidence)
    .sort((a, b) =>
      value ? byValue(value(a), value(b)) || naturally(a.id, b.id) : sign * naturally(a.id, b.id),
    );
}

function drawUserList() {
  const listed = listedUsers();
  fill(
    byId("user-table"),
    el("thead", {}, el("tr", {}, columns.map(sortingHeading))),
    el("tbody", {}, listed.slice(0, shown).map(userRow)),
  );
  const all = count(users.length, "user");
  const some = `${listed.length.toLocaleString("en")} of ${all}`;
  byId("user-count").textContent = listed.length < users.length ? some : all;
  byId("more").hidden = listed.length <= shown;
}

function changeList(changes) {
  Object.assign(list, changes);
  shown = PAGE;
  remember("users", list);
  drawUserList();
}

function sortingHeading(column, position) {
  const order = column === sortedColumn() && (isDescending() ? "descending" : "ascending");
  const click = () => {
    const reversed = { descending: "ascending", ascending: "descending" }[order];
    changeList({ sort: column.key, order: reversed ?? "" });
    byId("user-table").querySelectorAll("button")[position].focus();
  };
  const button = el("button", { type: "button", click }, column.heading());
  return el("th", { scope: "col", class: column.value && "number", "aria-sort": order }, button);
}

function userRow(user) {
  const sorted = sortedColumn();
  const href = address("user", { id: user.id, model: sorted.isModel ? startingModels(sorted.key) : [] });
  const scoresOnly = someLackEvidence && !user.evidence && el("small", {}, "scores only");
  const cell = (column) => {
    const value = column.value(user);
    if (value == null) return el("td", { class: "number absent" }, "n/a");
    const meter = column.isModel && el("span", { class: "meter", style: `--share: ${100 * value}%` });
    const kind = column === sorted ? "number sorted" : "number";
    return el("td", { class: kind }, (column.format ?? figure)(value), meter);
  };
  const name = el("th", { scope: "row" }, el("a", { href }, el("bdi", {}, user.id)), scoresOnly);
  return el("tr", {}, name, columns.slice(1).map(cell));
}

byId("search").addEventListener("input", (event) => {
  byId("with-evidence").checked = false; // someone who looks for a user means any user
  changeList({ q: event.target.value, evidence: "" });
});
byId("with-evidence").addEventListener("change", (event) => {
  changeList({ evidence: event.target.checked ? "1" : "" });
});
byId("more").addEventListener("click", () => {
  const first = shown;
  shown += PAGE;
  drawUserList();
  byId("user-table").querySelectorAll("tbody a")[first].focus();
});
