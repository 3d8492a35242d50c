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
  return [
    el("h2", {}, "Likes and dislikes"),
    el("p", { class: "about" }, "Each model named them without seeing this user's hidden items."),
    el("div", { class: "columns taste" }, explanations.map(tasteColumn)),
    explanations.some(({ taste }) => taste?.contrasts.length) &&
      el("p", { class: "quiet about" }, board.how_order_counts),
    hiddenItems(explanations.filter(({ taste }) => taste), hidden),
  ];
}

function tasteColumn({ model, taste, why_no_taste: why }) {
  const [main] = taste?.steps ?? [];
  const gist = taste ? `${main.name} ${figureOf(main.name, main.value)} · ${tally(taste.own)}` : "Not measured";
  const names = (title, own) => [
    el("h4", {}, title),
    el("ul", { class: "names" }, own.length ? own.map((name) => el("li", { class: "text" }, name)) : el("li", { class: "absent" }, "none")),
  ];
  return el(
    "article",
    { class: "column" },
    el("header", {}, el("h3", {}, modelName(model)), el("small", {}, gist)),
    (taste?.notes ?? [why]).map((note) => el("p", { class: "caveat" }, note)),
    taste && [
      taste.failure
        ? [el("h4", {}, "The reply"), el("div", { class: "text reply" }, taste.reply.trim() || "(empty)")]
        : [names("Likes", taste.likes), names("Dislikes", taste.dislikes)],
      taste.contrasts.length && [
        el("h4", {}, "Own order, less that on each other user"),
        el("ul", { class: "items contrasts" }, taste.contrasts.map(contrastRow)),
      ],
      el("h4", {}, `From hidden items to ${main.name}`),
      arithmetic(taste.steps),
    ],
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
  if (!tested.length) return [];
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
          ? table(headings("Item"), hiddenRows(items, ofMember(n)), { name: "coverage", numbers: false })
          : el("p", { class: "about" }, "This report does not hold that user's items."),
      );
    };
    const summary = el("summary", {}, name(member, n), `: ${count(member.counted, "hidden item")}`);
    return part(`hidden-${n}`, { class: "held-out-group", toggle }, summary, body);
  };
  return [
    el("h2", {}, "Hidden items"),
    el("p", { class: "about" }, tested[0].taste.meaning, byModel[0].length > 1 && " The other users are tried on this user's lists."),
    table(headings("Items of"), tallies, { name: "coverage tallies", numbers: false }),
    byModel[0].map(details),
  ];
}

/** A row for each item that counts, given each model's outcomes. Right and wrong ones come first. */
function hiddenRows(items, byModel) {
  const decided = ({ outcome }) => ["right", "wrong"].includes(outcome);
  const cell = (tried) => [
    decided(tried) ? verdict(tried.outcome === "right", "right", "wrong") : el("span", { class: "absent" }, "open"),
    el("small", {}, tried.about),
  ];
  const tries = (n) => byModel.map(({ items: own }) => ({ about: ABOUT[own[2 * n]], outcome: OUTCOMES[own[2 * n + 1]] }));
  return items
    .map((item, n) => ({ item, tried: tries(n) }))
    .filter(({ tried }) => tried[0].outcome !== "seen")
    .sort((a, b) => b.tried.filter(decided).length - a.tried.filter(decided).length)
    .map(({ item: [id, text, signal], tried }) => [
      [el("div", { class: "text" }, text), el("small", {}, `${signal.replace("_", " ")} · id `, el("bdi", {}, id))],
      ...tried.map(cell),
    ]);
}
