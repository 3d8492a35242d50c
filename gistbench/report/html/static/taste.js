// A user's taste test: each chosen model's lists and arithmetic, and the hidden items side by side.

// A packed item is two initials: which list it is about, and its outcome.
const ABOUT = { l: "about a like", d: "about a dislike", b: "about both", n: "about neither" };
const OUTCOMES = { r: "right", w: "wrong", o: "open", s: "seen" };

/** The hidden items of the user and of each group mate whose evidence the report holds, by id. */
async function hiddenItemsOfGroup(user, { models, hidden }) {
  const mates = [...models.values()].find(({ taste }) => taste)?.taste.mates ?? [];
  const held = users.filter(({ id, evidence }) => evidence && mates.some((mate) => mate.user_id === id));
  const theirs = await Promise.all(held.map(async ({ id, evidence }) => [id, (await unpack(evidence)).hidden]));
  return new Map([[user.id, hidden], ...theirs]);
}

function tasteTest(explanations, hidden) {
  const tested = explanations.filter(({ taste }) => taste);
  return [
    el("h2", { tabindex: -1 }, "Likes and dislikes"),
    el("p", { class: "about" }, "Each model named them without seeing this user's hidden items."),
    el("div", { class: "columns taste" }, explanations.map(tasteColumn)),
    tested.length && [
      hiddenItems(tested, hidden),
      el("h2", {}, `From hidden items to ${tested[0].taste.steps[0].name}`),
      tested.some(({ taste }) => taste.contrasts.length) && el("p", { class: "about" }, board.how_order_counts),
      el("div", { class: "columns workings" }, tested.map(workingColumn)),
    ],
  ];
}

function tasteColumn(explanation) {
  const { taste, why_no_taste: why } = explanation;
  const [main] = taste?.steps ?? [];
  const gist = taste ? `${main.name} ${figureOf(main.name, main.value)} · ${tally(taste.own)}` : "Not measured";
  const names = (title, own) => [
    el("h4", {}, title),
    el("ul", { class: "names" }, own.length ? own.map((name) => el("li", { class: "text" }, name)) : el("li", { class: "absent" }, "none")),
  ];
  return el(
    "article",
    { class: "column" },
    columnHeader(explanation, gist),
    (taste?.notes ?? [why]).map((note) => el("p", { class: "caveat" }, note)),
    taste?.failure && [el("h4", {}, "The reply"), el("div", { class: "text reply" }, taste.reply.trim() || "(empty)")],
    taste && !taste.failure && [names("Likes", taste.likes), names("Dislikes", taste.dislikes)],
  );
}

function workingColumn(explanation) {
  const { taste } = explanation;
  return el(
    "article",
    { class: "column" },
    columnHeader(explanation),
    taste.contrasts.length && [
      el("h4", {}, "Own order, less that on each other user"),
      el("ul", { class: "items contrasts" }, taste.contrasts.map(contrastRow)),
    ],
    el("h4", {}, "This user's figures"),
    arithmetic(taste.steps),
  );
}

function contrastRow(contrast) {
  const side = (whose, { pairs, in_order: inOrder, reversed }, order) =>
    el("small", {}, `${whose}: ${pairs ? `(${inOrder} - ${reversed}) / ${pairs} / 2` : "no pair"} = ${signed(order)}`);
  return el(
    "li",
    {},
    el("div", { class: "titled" }, userLink(contrast.mate), el("b", { class: "number" }, signed(contrast.difference))),
    side("Own", contrast.own_pairs, contrast.own_order),
    side("Theirs", contrast.their_pairs, contrast.their_order),
  );
}

const userLink = (id) => el("a", { href: address("user", { id, ...list }) }, "User ", el("bdi", {}, id));
const tally = ({ right, wrong }) => `${right} right, ${wrong} wrong`;

function hiddenItems(tested, hidden) {
  // Every model was tried on the same users and items, in the same order.
  const byModel = tested.map(({ taste }) => [taste.own, ...taste.mates]);
  const ofMember = (n) => byModel.map((members) => members[n]);
  const headings = (first) => [first, ...tested.map(({ model }) => modelName(model))];
  const name = ({ user_id: id }, n) => (n ? ["User ", el("bdi", {}, id)] : "This user");
  const tallies = byModel[0].map((member, n) => [
    [n ? userLink(member.user_id) : name(member, n), el("small", {}, count(member.counted, "item"))],
    ...ofMember(n).map(tally),
  ]);
  const details = (member, n) => {
    const items = hidden.get(member.user_id);
    const body = el("div");
    const toggle = ({ target }) => {
      if (!target.open || body.hasChildNodes()) return;
      fill(
        body,
        items?.length
          ? table(headings("Item"), hiddenRows(items, ofMember(n), tested), { name: "coverage", numbers: false })
          : el("p", { class: "about" }, "This report does not hold that user's items."),
      );
    };
    const summary = el("summary", {}, name(member, n), `: ${count(member.counted, "hidden item")}`);
    return part(`hidden-${n}`, { class: "held-out-group", toggle }, summary, body);
  };
  const [own, ...mates] = byModel[0].map(details);
  return [
    el("h2", {}, "Hidden items"),
    el("p", { class: "about" }, `${tested[0].taste.meaning} ${HOW_NAMES_COVER}`),
    own,
    mates.length && el("p", { class: "about" }, "The other users of the group are tried on this user's lists."),
    mates,
    table(headings("Items of"), tallies, { name: "coverage tallies", numbers: false }),
  ];
}

/** A row for each item that counts, given each model's outcomes. Right and wrong ones come first. */
function hiddenRows(items, byModel, tested) {
  const decided = ({ outcome }) => ["right", "wrong"].includes(outcome);
  const cell = (text) => (tried, n) => [
    decided(tried) ? verdict(tried.outcome === "right", "right", "wrong") : el("span", { class: "absent" }, "open"),
    el("small", {}, tried.about),
    [ABOUT.l, ABOUT.b].includes(tried.about) && covering(tested[n].taste.likes, text),
    [ABOUT.d, ABOUT.b].includes(tried.about) && covering(tested[n].taste.dislikes, text),
  ];
  const tries = (n) => byModel.map(({ items: own }) => ({ about: ABOUT[own[2 * n]], outcome: OUTCOMES[own[2 * n + 1]] }));
  return items
    .map((item, n) => ({ item, tried: tries(n) }))
    .filter(({ tried }) => tried[0].outcome !== "seen")
    .sort((a, b) => b.tried.filter(decided).length - a.tried.filter(decided).length)
    .map(({ item: [id, text, signal], tried }) => [
      [el("div", { class: "text" }, text), el("small", {}, `${signal.replace("_", " ")} · id `, el("bdi", {}, id))],
      ...tried.map(cell(text)),
    ]);
}
