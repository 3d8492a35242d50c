// One model's explanation of one user, as a column. The fields are those of `explain --json`.

const SIGNS = { verified: ["✓", "good"], not_verified: ["✗", "bad"], left_out: ["?", "unsure"] };

/** A user's explanations by model, each object's text by id, and their hidden items. */
async function unpack(script) {
  const bytes = Uint8Array.from(atob(script.textContent), (letter) => letter.charCodeAt(0));
  const unzipped = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
  const { models, texts, hidden } = await new Response(unzipped).json();
  return { models: new Map(models.map((own) => [own.model, own])), texts: new Map(texts), hidden };
}

/** The key of a model's interest, by its number from 1. */
const interestKey = (model, number) => `${number}:${model}`;

function explanationColumn(explanation, texts) {
  const { model, interests, missed, steps, early_steps: early, held_out: heldOut } = explanation;
  const verified = interests.filter((interest) => interest.status === "verified").length;
  const result = steps.findLast((step) => step.value != null);
  const gist = [
    result ? `${result.name} ${figure(result.value)}` : "Not scored",
    interests.length && `${verified} of ${count(interests.length, "interest")} verified`,
  ];
  return el(
    "article",
    { class: "column" },
    columnHeader(explanation, ...gist),
    [...explanation.notes, ...(heldOut?.notes ?? [])].map((note) => el("p", { class: "caveat" }, note)),
    explanation.failed_chunks.map((failed) => failedChunk(failed, model)),
    interests.map((interest, n) => interestDetails(interest, texts, interestKey(model, n + 1))),
    missed.length && missedCategories(missed, model),
    steps.length && [el("h4", {}, "From categories to the score"), arithmetic(steps)],
    early.length && [el("h4", {}, "The figures that need no oracle"), arithmetic(early)],
    explanation.categories.length && categoryDetails(explanation.categories, model),
    heldOut?.steps.length && [
      el("h4", {}, "From held-out items to their figures"),
      arithmetic(heldOut.steps),
      el("small", {}, "c is the share of a group that is covered. Identity AUC also rewards mere exposure."),
    ],
  );
}

function failedChunk({ chunk, reason, reply }, model) {
  const summary = el("summary", { class: "bad" }, `Chunk ${chunk} added no interests: ${reason}`);
  return part(`chunk-${chunk}:${model}`, {}, summary, el("div", { class: "text reply" }, reply.trim() || "(empty)"));
}

function interestDetails(interest, texts, key) {
  const [sign, tone] = SIGNS[interest.status];
  const summary = el(
    "summary",
    {},
    el("span", { class: tone, "aria-hidden": "true" }, sign),
    el("strong", { class: "text" }, interest.name),
    el("small", {}, [interest.summary, interest.category].filter(Boolean).join(" · ")),
  );
  const body = el("div");
  const toggle = ({ target }) => {
    if (target.open && !body.hasChildNodes()) fill(body, interestBody(interest, texts));
  };
  return part(key, { class: "interest", toggle }, summary, body);
}

function interestBody(interest, texts) {
  const { items, checks, retrieval, edits, invented_ids: invented } = interest;
  const listing = (rows) => rows.length && el("ul", { class: "items" }, rows);
  const cited = (item) => objectRow(item.object_id, texts.get(item.object_id), itemFacts(item));
  const picked = ({ object_id: id }) => objectRow(id, texts.get(id), ["picked instead"]);
  const edited = (edit) => objectRow(edit.object_id, edit.text, [el("b", {}, `${edit.action}: ${edit.phrase}`)]);
  return [
    checks.length && el("h5", {}, "Evidence rule"),
    checks.map(({ text, met }) => el("p", {}, `${text}: `, verdict(met, "met", "not met"))),
    interest.note && el("p", { class: "quiet" }, interest.note),
    items.length + invented.length && el("h5", {}, "Cited items"),
    listing([
      ...items.map(cited),
      ...invented.map((id) => objectRow(id, null, [verdict(false, "", "not in the history")])),
    ]),
    el("h5", {}, "Retrieval test"),
    el("p", {}, retrieval.summary, retrieval.score != null && ` Specificity ${figure(retrieval.score)}.`),
    listing(retrieval.wrong_picks.map(picked)),
    (interest.rationale || interest.excerpt) && el("h5", {}, "In the model's words"),
    [interest.rationale, interest.excerpt].map((text) => text && el("p", { class: "text" }, text)),
    interest.citation_rating != null && [
      el("h5", {}, "Citation quality"),
      el("p", {}, `CiteEval-Auto ${figure(interest.citation_rating)}.`, !edits.length && " Nothing to change."),
      listing(edits.map(edited)),
    ],
  ];
}

function verdict(holds, yes, no) {
  return el("span", { class: holds ? "good" : "bad" }, holds ? `✓\u00a0${yes}` : `✗\u00a0${no}`);
}

function itemFacts({ signal, relevant, retrieved }) {
  return [
    relevant == null ? "not judged" : verdict(relevant, "relevant", "irrelevant"),
    signal.replace("_", " "),
    retrieved != null && `${retrieved ? "found" : "missed"} in the test`,
  ];
}

function objectRow(id, text, facts) {
  const line = facts.filter(Boolean).flatMap((fact, n) => (n ? [" · ", fact] : [fact]));
  return el(
    "li",
    {},
    id != null && el("small", { class: "id" }, "id ", el("bdi", {}, id)),
    text && el("div", { class: "text" }, text),
    el("small", {}, line),
  );
}

function missedCategories(missed, model) {
  const summary = el("summary", {}, el("b", {}, `${count(missed.length, "category", "categories")} missed`));
  return part(`missed:${model}`, {}, summary, el("ul", { class: "items" }, missed.map(missedCategory)));
}

function missedCategory({ name, found_by: foundBy, named }) {
  const finders = Object.entries(foundBy).map(([label, names]) => `${label}: ${names.join(", ")}`);
  const lines = finders.length ? finders : ["In the oracle file"];
  if (named) lines.push("This model named it, but its evidence did not hold.");
  return el("li", {}, el("div", { class: "text" }, name), lines.map((line) => el("small", {}, line)));
}

function arithmetic(steps) {
  const row = ({ name, formula, working, value }) => {
    const result = el("span", { class: "number" }, value != null && el("b", {}, figureOf(name, value)));
    const title = inWords(name) ? `${inWords(name)} (${name})` : name;
    const line = el("div", { class: "titled" }, el("span", {}, working ? `${title} = ${working}` : title), result);
    return el("li", {}, line, el("small", {}, formula));
  };
  return el("ul", { class: "items" }, steps.map(row));
}

function categoryDetails(categories, model) {
  const row = (line) => [
    [line.name, line.in_oracle === false && el("small", {}, "not in the oracle")],
    `${line.verified} of ${line.interests}`,
    figure(line.groundedness),
    figure(line.specificity),
  ];
  const lines = table(["Category", "Verified", "G_c", "S_c"], categories.map(row));
  const meaning = "G_c is the share of a category's interests that are verified; S_c, their specificity.";
  return part(`categories:${model}`, {}, el("summary", {}, "G_c and S_c, by category"), el("small", {}, meaning), lines);
}
