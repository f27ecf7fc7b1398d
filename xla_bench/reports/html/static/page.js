// What every page shares: units, and tables that sort and filter.
"use strict";

const byId = (id) => document.getElementById(id);
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

const TIME_SCALES = [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]];
const PREFIXES = [[1e15, "P"], [1e12, "T"], [1e9, "G"], [1e6, "M"], [1e3, "k"], [1, ""]];

// The factor and the label in which a value reads best.
function scaleOf(value, unit) {
  if (unit === "fraction") return [0.01, "%"];
  if (!["s", "B", "B/s", "FLOP", "FLOP/s"].includes(unit)) return [1, ["count", "ratio"].includes(unit) ? "" : unit];
  const scales = unit === "s" ? TIME_SCALES : PREFIXES.map(([factor, prefix]) => [factor, prefix + unit]);
  return scales.find(([factor]) => Math.abs(value) >= factor * 0.9995) ?? scales.at(-1);
}

function quantity(value, unit) {
  const [factor, label] = scaleOf(value, unit);
  const scaled = value / factor;
  const whole = Math.abs(scaled) >= 99.95 || (factor === 1 && unit !== "s" && Number.isInteger(scaled));
  return `${whole ? Math.round(scaled).toLocaleString("en-US") : scaled.toPrecision(3)}${label === "%" ? "" : " "}${label}`.trim();
}

function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function showProblem(message) {
  Object.assign(byId("problem"), { textContent: message || "", hidden: !message });
}

// A phone shows no scroll bar, so nothing else says that a table has more columns.
function cueWideTables() {
  const watcher = new ResizeObserver((entries) => {
    for (const { target } of entries) target.previousElementSibling.hidden = target.scrollWidth <= target.clientWidth + 1;
  });
  for (const scroller of document.querySelectorAll(".scroll")) {
    scroller.before(make("p", { className: "cue quiet small", hidden: true }, "Scroll sideways for more columns →"));
    watcher.observe(scroller);
  }
}

function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const cells = [...body.rows].map((row) => row.cells[header.cellIndex]);
  const numeric = cells.some((cell) => "value" in cell.dataset);
  const was = header.getAttribute("aria-sort");
  const descending = was ? was === "ascending" : numeric;
  const names = new Intl.Collator("en", { numeric: true });
  const empty = (cell) => (numeric ? !("value" in cell.dataset) : !cell.textContent.trim());
  const order = (a, b) => (numeric ? a.dataset.value - b.dataset.value : names.compare(a.textContent, b.textContent));
  cells.sort((a, b) => empty(a) - empty(b) || (descending ? order(b, a) : order(a, b)) || 0);
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", descending ? "descending" : "ascending");
  for (const cell of cells) body.append(cell.parentElement);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".sortable th button")) sortBy(target.parentElement);
});

document.addEventListener("input", ({ target }) => {
  if (target.type !== "search") return;
  const words = target.value.toLowerCase().split(/\s+/);
  const listing = target.closest(".listing");
  const rows = [...listing.querySelectorAll("tbody tr, li")];
  for (const row of rows) row.hidden = !words.every((word) => row.textContent.toLowerCase().includes(word));
  listing.querySelector(".no-match")?.remove();
  if (rows.some((row) => !row.hidden)) return;
  const note = make("p", { className: "no-match note warning", role: "status" }, `Nothing matches “${target.value}”.`);
  (target.closest(".caption") ?? target).after(note);
});
