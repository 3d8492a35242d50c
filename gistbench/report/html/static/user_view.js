const SIDE_BY_SIDE = 3;

/** The models to show at first: this one, if any, and the best of the others. Controls come last. */
function startingModels(first) {
  const models = board.models.filter((_, n) => !board.controls[n]);
  return [...new Set([first, ...models, ...board.models].filter(Boolean))].slice(0, SIDE_BY_SIDE);
}

/** The models that an address chooses, with any that it opens an interest of. */
function chosenModels(parameters) {
  const known = (name) => parameters.getAll(name).filter((label) => board.models.includes(label));
  const [chosen, opened] = [known("model"), known("open")];
  if (chosen.length || parameters.has("no-models")) return [...new Set([...chosen, ...opened])];
  const inTop = opened.every((label) => startingModels().includes(label));
  return inTop ? startingModels() : [...new Set([...opened, ...startingModels(opened[0])])];
}

/** The parts that an address opens: the nth `interest` is of the nth `open`, and `show` has the rest. */
function linkedParts(parameters) {
  const numbers = parameters.getAll("interest");
  const interests = parameters.getAll("open").map((label, n) => interestKey(label, numbers[n]));
  return [...interests, ...parameters.getAll("show")];
}

/** The inverse of `linkedParts`. */
function partParameters(keys) {
  const interests = keys.map((key) => key.match(/^(\d+):(.*)$/s));
  return {
    open: interests.map((match) => match?.[2]),
    interest: interests.map((match) => match?.[1]),
    show: keys.filter((_, n) => !interests[n]),
  };
}

/** The key of each model's first interest of those that the list counts as unverified. */
function firstUnverified(user, { models }) {
  const wanted = ({ status, reason }) => status === "not_verified" && ["", "any", reason].includes(list.unverified);
  return modelsWithUnverified(user).map(({ label }) =>
    interestKey(label, models.get(label).interests.findIndex(wanted) + 1),
  );
}

/** The keys of the parts that show why the first chosen model has the listed figure. */
function partsBehindFigure(user, { interests, model }) {
  const { key, test } = listedMetric();
  const first = (wanted) => [interestKey(model, interests.findIndex(wanted) + 1)];
  if (!user.tests[test]) return [];
  if (test === "taste") return ["hidden-0"];
  if (HELD_OUT_GROUPS[key]) return HELD_OUT_GROUPS[key];
  if (key === "ig_precision") return first(({ status }) => status === "not_verified");
  if (key === "ig_recall") return [`missed:${model}`];
  if (key !== "is") return [];
  const lowest = Math.min(...interests.map(({ retrieval }) => retrieval.score ?? Infinity));
  return first(({ retrieval }) => retrieval.score === lowest);
}

/** Returns the part to scroll to, if any. A slow unpacking cannot overwrite a later view's element. */
async function showUser(parameters) {
  const page = el("div");
  fill(byId("user-view"), page);
  readList(parameters);
  const user = users.find(({ id }) => id === parameters.get("id"));
  const back = el("a", { href: address("users", { ...list, at: user?.id }) }, "← All users");
  if (!user) {
    fill(page, el("p", {}, back), el("h1", { tabindex: -1 }, "This report has no such user"));
    return null;
  }
  let chosen = chosenModels(parameters);
  const evidence = user.evidence && (await unpack(user.evidence));
  const hidden = evidence && (await hiddenItemsOfGroup(user, evidence));
  const details = el("div");
  const steps = el("div", { class: "steps-between" });
  const view = () => ({ model: chosen, "no-models": chosen.length ? "" : 1 });
  const keepAddress = () => {
    if (page.isConnected && !byId("user-view").hidden) {
      remember("user", { id: user.id, ...view(), ...partParameters(openParts(page)), ...list });
    }
  };
  const draw = (keys) => {
    fill(steps, neighbours(user, view()));
    fill(details, evidence ? sideBySide(user, evidence, hidden, chosen) : whyNoEvidence(user));
    openThese(page, keys);
  };
  const choose = (label, wanted) => {
    chosen = wanted ? [...chosen, label] : chosen.filter((other) => other !== label);
    draw(openParts(details));
    keepAddress();
  };
  const oracle = user.oracle == null ? "They have no oracle yet." : `Their oracle holds ${count(user.oracle, "category", "categories")}.`;
  const about = user.tests.evidence ? oracle : "They took only the taste test.";
  const terms = part("terms", { class: "meanings" }, el("summary", {}, "What these mean"), byId("terms").content.cloneNode(true));
  fill(
    page,
    el("div", { class: "titled" }, el("p", {}, back), steps),
    el("h1", { tabindex: -1 }, "User ", el("bdi", {}, user.id)),
    el("p", { class: "about" }, about, evidence && " Tick the models to see side by side."),
    scoreTable(user, chosen, evidence && choose),
    terms,
    details,
  );
  const reveal = evidence && chosen.length && parameters.get("reveal");
  if (reveal === "figure") draw(partsBehindFigure(user, evidence.models.get(chosen[0])));
  else draw(reveal ? firstUnverified(user, evidence) : linkedParts(parameters));
  page.addEventListener("toggle", keepAddress, { capture: true });
  const opened = details.querySelector("[open] > summary");
  // Hidden items mean little without the lists above them.
  return reveal && opened?.closest(".held-out-group") ? details.querySelector("h2") : opened;
}

function neighbours(user, view) {
  const listed = listedUsers();
  const position = listed.indexOf(user);
  const reveal = sortedColumn().key === view.model[0] ? "figure" : "";
  const to = (other) =>
    list.unverified ? userAddress(other, true) : address("user", { id: other.id, ...view, reveal, ...list });
  const link = (other, text) => other && el("a", { class: "button", href: to(other) }, text);
  return position >= 0 && [link(listed[position - 1], "Previous"), link(listed[position + 1], "Next")];
}

function scoreTable(user, chosen, choose) {
  const taken = board.metrics.filter(({ test }) => user.tests[test]);
  const mainKeys = [listedMetric().key, ...board.headlines];
  const main = [...new Set(mainKeys)].flatMap((key) => taken.filter((metric) => metric.key === key));
  const others = taken.filter((metric) => !main.includes(metric));
  const row = (label, n) => {
    const scores = user.scores[n];
    const change = (event) => choose(label, event.target.checked);
    const box = choose && el("input", { type: "checkbox", checked: chosen.includes(label), change });
    return [
      el("label", {}, box, modelName(label)),
      ...main.map(({ key, heading }) => el("span", { class: "headline" }, figureOf(heading, scores[key]))),
      ...others.map(({ key, heading }) => figureOf(heading, scores[key])),
    ];
  };
  const named = ({ heading }) => (inWords(heading) ? [inWords(heading), el("small", {}, heading)] : heading);
  const headings = ["Model", ...[...main, ...others].map(named)];
  return table(headings, board.models.map(row), { name: "compare" });
}

function sideBySide(user, { models, texts }, hidden, chosen) {
  const explanations = chosen.map((label) => models.get(label));
  const parts = [
    user.tests.taste && tasteTest(explanations, hidden),
    user.tests.evidence && evidenceTest(explanations, texts),
  ];
  return listedMetric().test === "taste" ? parts : parts.reverse();
}

function evidenceTest(explanations, texts) {
  const interests = [
    el("h2", { tabindex: -1 }, "Interests"),
    el("p", { class: "about" }, "Open one to see the items behind its verdict."),
    el("div", { class: "columns" }, explanations.map((own) => explanationColumn(own, texts))),
  ];
  const parts = [interests, heldOutItems(explanations, texts)];
  return [HELD_OUT_GROUPS[listedMetric().key] ? parts.reverse() : parts, coverage(explanations)];
}

/** Which of the chosen models found each category. */
function coverage(explanations) {
  const lines = explanations.map((own) => new Map(own.categories.map((line) => [line.name, line])));
  const names = new Set(explanations.flatMap((own) => [...own.categories, ...own.missed].map((c) => c.name)));
  const finders = (name) => lines.filter((own) => own.get(name)?.verified).length;
  const cell = (name, n) => {
    const line = lines[n].get(name);
    if (line) return verdict(line.verified, `${line.verified} of ${line.interests}`, `0 of ${line.interests}`);
    const finished = ["scored", "waiting"].includes(explanations[n].status);
    return el("span", { class: "absent" }, finished ? "not named" : "n/a");
  };
  const rows = [...names]
    .sort((a, b) => finders(b) - finders(a) || naturally(a, b))
    .map((name) => [name, ...lines.map((_, n) => cell(name, n))]);
  const headings = ["Category", ...explanations.map((own) => modelName(own.model))];
  return rows.length && [
    el("h2", {}, "Categories"),
    el("p", { class: "about" }, "How many of a model's interests in each category were verified."),
    table(headings, rows, { name: "coverage", numbers: false }),
  ];
}

function whyNoEvidence(user) {
  const heading = el("h2", {}, "Evidence");
  if (board.private) return [heading, el("p", { class: "about" }, "This report was made without evidence.")];
  const quoted = /^[\w.:@-]+$/.test(user.id) ? user.id : `'${user.id.replaceAll("'", "'\\''")}'`;
  return [
    heading,
    el("p", { class: "about" }, "This report holds only this user's scores. Whoever has the store can add the evidence:"),
    el("p", { class: "signature" }, el("code", {}, `gistbench report --results-db DB --board ${board.board} --user ${quoted}`)),
  ];
}
