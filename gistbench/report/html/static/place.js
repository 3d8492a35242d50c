// Where the reader is. The browser would restore a place before its view is drawn, so each history
// entry keeps its own. The address has a landmark, which holds on a screen of another size too.

const SCROLL_PAUSE_MS = 100;
const BELOW_THE_BAR = 50;

const landmarks = (section) => [...section.querySelectorAll("h1, h2, h3, h4, summary, tbody tr, li")];

/** `12,340`: the twelfth landmark is 340 pixels down. It is the highest in sight, in an open part if any is. */
function landmarkInSight(section) {
  const inSight = landmarks(section)
    .map((element, n) => ({ n, element, top: element.getBoundingClientRect().top }))
    .filter(({ top }) => top >= BELOW_THE_BAR && top < innerHeight)
    .filter(({ element }) => !element.closest("header, details:not([open]) > :not(summary)"))
    .sort((a, b) => a.top - b.top);
  const chosen = inSight.find(({ element }) => element.closest("[open]")) ?? inSight[0];
  return scrollY && chosen ? `${chosen.n},${Math.round(chosen.top)}` : "";
}

function goToLandmark(section, place) {
  const [n, top] = place.split(",").map(Number);
  const now = landmarks(section)[n]?.getBoundingClientRect().top;
  scrollBy(0, now - Math.min(top, innerHeight - BELOW_THE_BAR));
}

function savePlace() {
  if (location.hash !== drawnAddress) return;
  const { view, section, parameters } = readAddress();
  const across = [...section.querySelectorAll(".scroll")].map(({ scrollLeft }) => scrollLeft);
  const link = [...section.querySelectorAll("a")].indexOf(document.activeElement);
  const kept = Object.fromEntries([...parameters.keys()].map((name) => [name, parameters.getAll(name)]));
  remember(view, { ...kept, place: landmarkInSight(section) }, { down: scrollY, across, link });
}

function restorePlace(section, { down, across, link }) {
  section.querySelectorAll("a")[link]?.focus({ preventScroll: true });
  section.querySelectorAll(".scroll").forEach((table, n) => table.scrollTo(across[n] ?? 0, 0));
  scrollTo(0, down);
}

let scrollPause;
function savePlaceSoon() {
  clearTimeout(scrollPause); // browsers limit how often a page may change its history
  scrollPause = setTimeout(savePlace, SCROLL_PAUSE_MS);
}
