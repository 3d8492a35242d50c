// Protocol 2's held-out stage: a user's items by group, and which of them each chosen model covered.

/** The groups of items that each figure stands on. */
const HELD_OUT_GROUPS = board.metrics.some(({ test }) => test === "taste")
  ? {}
  : { taste_auc: ["liked", "passed_over"], identity_auc: ["liked", "others"], coverage: ["liked"] };

function heldOutItems(explanations, texts) {
  const tested = explanations.filter((own) => own.held_out);
  if (!tested.length) return [];
  // Every model has the same items, in the same order.
  const { groups } = tested[0].held_out;
  const ofGroup = (n) => tested.map((own) => own.held_out.groups[n]);
  const headings = (first) => [first, ...tested.map((own) => modelName(own.model))];
  const share = ({ covered, items }) => (covered == null ? "n/a" : `${covered} of ${items.length}`);
  const shares = groups.map(({ name }, n) => [capitalised(name), ...ofGroup(n).map(share)]);
  const details = ({ group, name, items }, n) =>
    items.length &&
    part(
      group,
      { class: "held-out-group" },
      el("summary", {}, `${capitalised(name)}: ${count(items.length, "item")}`),
      table(headings("Item"), heldOutRows(ofGroup(n), tested, texts), { name: "coverage", numbers: false }),
    );
  return [
    el("h2", { tabindex: -1 }, "Held-out items"),
    el(
      "p",
      { class: "about" },
      "An item is covered if it is about any interest of a profile, verified or not. ",
      "A good profile covers what the user liked, and not what they passed over. ",
      HOW_NAMES_COVER,
    ),
    table(headings("Covered"), shares, { name: "coverage", numbers: false }),
    groups.map(details),
  ];
}

/** A row for each item of a group, given each model's verdicts on it. The most covered come first. */
function heldOutRows(byModel, explanations, texts) {
  const names = explanations.map(({ interests }) => interests.map(({ name }) => name));
  const cell = (id) => (covered, n) =>
    covered
      ? ["✓\u00a0covered", covering(names[n], texts.get(id))]
      : el("span", { class: "absent" }, covered == null ? "n/a" : "no");
  return byModel[0].items
    .map(({ object_id: id }, n) => ({ id, verdicts: byModel.map(({ items }) => items[n].covered) }))
    .sort((a, b) => b.verdicts.filter(Boolean).length - a.verdicts.filter(Boolean).length)
    .map(({ id, verdicts }) => [
      [el("div", { class: "text" }, texts.get(id)), el("small", {}, "id ", el("bdi", {}, id))],
      ...verdicts.map(cell(id)),
    ]);
}

const capitalised = (text) => text[0].toUpperCase() + text.slice(1);
