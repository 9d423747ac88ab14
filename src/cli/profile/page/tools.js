"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const figures = data.figures;
const onCpu = figures.target.split(":")[0] === "cpu";

// Names come from the model. They reach the page only as text nodes, and never as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) node.append(child);
  return node;
}

const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function show(id, ...children) {
  const node = document.getElementById(id);
  node.replaceChildren();
  fill(node, {}, children);
}

/** The attributes that show some lines beside the pointer. */
function tip(...lines) {
  const box = document.getElementById("tip");
  return {
    pointermove(event) {
      box.textContent = lines.join("\n");
      box.hidden = false;
      box.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - box.offsetWidth - 20))}px`;
      box.style.top = `${Math.min(event.clientY + 14, innerHeight - box.offsetHeight - 8)}px`;
    },
    pointerleave: () => (box.hidden = true),
  };
}

const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const most = (values) => values.reduce((a, b) => Math.max(a, b), 0);

const short = (value) => String(Number(value.toPrecision(3)));
const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
const counted = (count, one, many = `${one}s`) => `${count} ${count === 1 ? one : many}`;

function withUnit(amount, units) {
  const isLast = amount < 999.5 || units.length === 1;
  return isLast ? `${short(amount)} ${units[0]}` : withUnit(amount / 1000, units.slice(1));
}

const bytes = (count) => withUnit(count, ["B", "kB", "MB", "GB"]);
const duration = (seconds) => withUnit(seconds * 1e9, ["ns", "µs", "ms", "s"]);
const operations = (count) => withUnit(count, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);

const ruleOf = (kernel) => kernel.rules.join("+");

/** Each set of rules with its time, the longest first. */
const ruleTimes = (() => {
  const times = new Map();
  for (const kernel of figures.kernels) {
    times.set(ruleOf(kernel), (times.get(ruleOf(kernel)) ?? 0) + kernel.seconds);
  }
  return [...times].sort((a, b) => b[1] - a[1]);
})();

const PALETTE = ["#e0662f", "#3b82c4", "#2fa187", "#d9a521", "#9469c8", "#d35d8c", "#7a9a3a", "#8d857b"];

function paint(rule) {
  const rank = ruleTimes.findIndex(([name]) => name === rule);
  return `--colour: ${PALETTE[Math.min(rank, PALETTE.length - 1)]}`;
}

/** The attributes of anything that stands for a row of the table. The address holds the one that is chosen. */
const standsFor = (row) => ({
  "data-row": row,
  style: paint(ruleOf(figures.kernels[row])),
  click: () => location.replace(`#kernel=${row}`),
});
