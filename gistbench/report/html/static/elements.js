// The scripts of this folder are joined into one module, in the order that page.py gives.

const byId = (id) => document.getElementById(id);
const board = JSON.parse(byId("data").textContent);
const SVG = "http://www.w3.org/2000/svg";

/** An element. Strings among its children become text, never markup; empty ones are dropped. */
function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value || value === 0) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, children);
  return element;
}

function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
}

function modelName(label) {
  const number = board.models.indexOf(label);
  const mark = document.createElementNS(SVG, "svg");
  mark.setAttribute("class", "mark");
  mark.setAttribute("viewBox", "-80 -80 160 160");
  mark.setAttribute("aria-hidden", "true");
  const shape = mark.appendChild(document.createElementNS(SVG, "use"));
  shape.setAttribute("href", `#mark-${number}`);
  const pieces = board.label_parts[number].map((piece) => [piece, el("wbr")]);
  return el("span", { class: label.length > 30 ? "model lengthy" : "model" }, mark, el("bdi", {}, pieces));
}

/** The heading of one model's column on a user's page, which stays in sight. */
function columnHeader({ model, user_id: id }, ...facts) {
  const line = facts.filter(Boolean).map((fact) => ` · ${fact}`);
  return el("header", {}, el("h3", {}, modelName(model)), el("small", {}, "User ", el("bdi", {}, id), line));
}

// A table's headings can stay in sight only while it need not scroll sideways.
const stickyHeadings = new ResizeObserver((resized) => {
  for (const { target } of resized) {
    target.parentNode.classList.toggle("fits", target.offsetWidth <= target.parentNode.clientWidth);
  }
});

/** A table whose first column heads its rows. Its other columns hold numbers, unless told not. */
function table(headings, rows, { name = "", numbers = true } = {}) {
  const kind = (column) => numbers && column > 0 && "number";
  const heading = (text, n) => el("th", { scope: "col", class: kind(n) }, text);
  const tops = headings.map(heading);
  const cell = (content, n) =>
    n ? el("td", { class: kind(n), "data-name": nameOf(tops[n]) }, content) : el("th", { scope: "row" }, content);
  const head = el("thead", {}, el("tr", {}, tops));
  const body = el("tbody", {}, rows.map((row) => el("tr", {}, row.map(cell))));
  const element = el("table", { class: `cards ${name}` }, head, body);
  if (!numbers) stickyHeadings.observe(element);
  return el("div", { class: "scroll" }, element);
}

/** What a column's cells are called on a phone, where each row is a card. */
const nameOf = (heading) => (heading.querySelector("small") ?? heading).textContent;

/** Three decimals. An exact tie, such as 0.8125, goes to the even digit, as in the terminal. */
function figure(value) {
  if (value == null) return "n/a";
  const isTie = Math.abs(value * 16) % 2 === 1;
  return (isTie ? Math.round(value * 500) / 500 : value).toFixed(3);
}

/** A figure with its sign. */
const signed = (value) => (value == null || value < 0 ? "" : "+") + figure(value);

/** The figure of the metric with this heading. */
const figureOf = (heading, value) =>
  (board.metrics.find((metric) => metric.heading === heading)?.signed ? signed : figure)(value);

const count = (n, noun, nouns = `${noun}s`) => `${n.toLocaleString("en")} ${n === 1 ? noun : nouns}`;

/** One model's scores for a user, by metric key. `values` is null where it has not scored them. */
const byMetric = (values) =>
  Object.fromEntries(board.metrics.map(({ key }, n) => [key, values?.[n] ?? null]));

/** A metric's name in words, where its heading is an abbreviation. */
function inWords(heading) {
  const name = board.metrics.find((metric) => metric.heading === heading)?.name;
  return name && !heading.includes(name) ? name : null;
}

/** The address of a view. A list gives its parameter once for each value. */
function address(view, parameters) {
  const pairs = Object.entries(parameters).flatMap(([name, values]) =>
    [values].flat().filter((value) => value != null && value !== "").map((value) => [name, value]),
  );
  return pairs.length ? `#${view}?${new URLSearchParams(pairs)}` : `#${view}`;
}

/** The address whose view is on the page. It differs from the browser's while another is drawn. */
let drawnAddress = null;

/** Keep the address in step with the page, without a new entry in the browser's history. */
function remember(view, parameters, place = history.state) {
  if (location.hash !== drawnAddress) return;
  history.replaceState(place, "", address(view, parameters));
  drawnAddress = location.hash;
}

/** A part of the page that opens and closes. Its `key` stands for it in the address. */
const part = (key, attributes, ...children) => el("details", { ...attributes, "data-part": key }, children);
const partsOf = (root) => [...root.querySelectorAll("details[data-part]")];
const openParts = (root) => partsOf(root).filter(({ open }) => open).map(({ dataset }) => dataset.part);

function openThese(root, keys) {
  for (const details of partsOf(root).filter(({ dataset }) => keys.includes(dataset.part))) {
    details.open = true;
    details.dispatchEvent(new Event("toggle")); // the browser's own comes too late to scroll by
  }
}
