// Which name covered an item. The judge answers for a whole list, so this can only be a pointer.

const EMPTY_WORDS = ["and", "the", "for", "with", "from", "about"];

function wordsOf(text) {
  const words = text.replace(/(?<=\p{Ll})(?=\p{Lu})/gu, " ").toLowerCase().match(/[\p{L}\p{N}]{3,}/gu);
  return new Set(words?.filter((word) => !EMPTY_WORDS.includes(word)));
}

const HOW_NAMES_COVER =
  "The judge marks an item for a whole list. Where that has several names, those shown share words with the item.";

/** The list's only name, or the two whose rarest words are in the text. */
function coveringNames(names, text) {
  if (names.length === 1) return names;
  const [inText, inNames] = [wordsOf(text), names.map(wordsOf)];
  const rarity = (word) => Math.log(names.length / inNames.filter((words) => words.has(word)).length);
  const share = (words) => [...words].filter((word) => inText.has(word)).reduce((sum, word) => sum + rarity(word), 0);
  return names
    .map((name, n) => ({ name, weight: share(inNames[n]) / inNames[n].size }))
    .filter(({ weight }) => weight > 0)
    .sort((a, b) => b.weight - a.weight)
    .slice(0, 2)
    .map(({ name }) => name);
}

const covering = (names, text) => coveringNames(names, text).map((name) => el("small", { class: "text name" }, name));
