const SIDE_BY_SIDE = 3;

/** The models to show at first: this one, if any, and the best of the others. */
function startingModels(first) {
  return [...new Set([first, ...board.models].filter(Boolean))].slice(0, SIDE_BY_SIDE);
}

/** Draws into a new element, so that a slow unpacking cannot overwrite a later view. */
async function showUser(parameters) {
  const page = el("div");
  fill(byId("user-view"), page);
  const user = users.find(({ id }) => id === parameters.get("id"));
  const back = el("a", { href: address("users", list) }, "← All users");
  if (!user) {
    fill(page, el("p", {}, back), el("h1", { tabindex: -1 }, "This report has no such user"));
    return;
  }
  const known = parameters.getAll("model").filter((label) => board.models.includes(label));
  const view = {
    id: user.id,
    model: known.length ? known : startingModels(),
    open: parameters.get("open"),
    interest: parameters.get("interest"),
  };
  const evidence = user.evidence && (await unpack(user.evidence));
  const details = el("div");
  const steps = el("div", { class: "steps-between" });
  const draw = () => {
    fill(steps, neighbours(user, view.model));
    fill(details, evidence ? sideBySide(evidence, view) : whyNoEvidence(user));
  };
  const choose = (label, wanted) => {
    view.model = wanted ? [...view.model, label] : view.model.filter((other) => other !== label);
    remember("user", view);
    draw();
  };
  draw();
  const oracle = user.oracle == null ? "They have no oracle yet." : `Their oracle holds ${count(user.oracle, "category", "categories")}.`;
  fill(
    page,
    el("div", { class: "titled" }, el("p", {}, back), steps),
    el("h1", { tabindex: -1 }, "User ", el("bdi", {}, user.id)),
    el("p", { class: "about" }, oracle, evidence && " Tick the models to see side by side."),
    scoreTable(user, view.model, evidence && choose),
    details,
  );
}

function neighbours(user, model) {
  const listed = listedUsers();
  const position = listed.indexOf(user);
  const link = (other, text) =>
    other && el("a", { class: "button", href: address("user", { id: other.id, model }) }, text);
  return position >= 0 && [link(listed[position - 1], "Previous"), link(listed[position + 1], "Next")];
}

function scoreTable(user, chosen, choose) {
  const ranking = board.metrics.find(({ key }) => key === board.ranked_by);
  const others = board.metrics.filter((metric) => metric !== ranking);
  const row = (label, n) => {
    const scores = user.scores[n];
    const change = (event) => choose(label, event.target.checked);
    const box = choose && el("input", { type: "checkbox", checked: chosen.includes(label), change });
    return [
      el("label", {}, box, modelName(label)),
      el("span", { class: "headline" }, figure(scores[ranking.key])),
      ...others.map(({ key }) => figure(scores[key])),
    ];
  };
  const headings = ["Model", ranking.heading, ...others.map(({ heading }) => heading)];
  return table(headings, board.models.map(row), { name: "compare" });
}

function sideBySide({ models, texts }, view) {
  const explanations = view.model.map((label) => models.get(label));
  const column = (explanation) => {
    const label = explanation.model;
    const opened = view.open === label ? view.interest - 1 : null;
    return explanationColumn(explanation, texts, opened, (position, open) => {
      if (open) Object.assign(view, { open: label, interest: position + 1 });
      else if (view.open === label && view.interest - 1 === position) view.open = view.interest = null;
      if (location.hash.startsWith("#user?")) remember("user", view);
    });
  };
  return [
    el("h2", {}, "Interests"),
    el("p", { class: "about" }, "Open one to see the items behind its verdict."),
    el("div", { class: "columns" }, explanations.map(column)),
    heldOutItems(explanations, texts),
    coverage(explanations),
  ];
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
  const heading = el("h2", {}, "Interests");
  if (board.private) return [heading, el("p", { class: "about" }, "This report was made without evidence.")];
  const quoted = /^[\w.:@-]+$/.test(user.id) ? user.id : `'${user.id.replaceAll("'", "'\\''")}'`;
  return [
    heading,
    el("p", { class: "about" }, "This report holds only this user's scores. Whoever has the store can add the evidence:"),
    el("p", { class: "signature" }, el("code", {}, `gistbench report --results-db DB --board ${board.board} --user ${quoted}`)),
  ];
}
