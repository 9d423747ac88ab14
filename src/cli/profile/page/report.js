
function drawSummary() {
  document.title = `${data.file} · Kiln profile`;
  show("file", data.file);
  const facts = [figures.target, ...(onCpu ? [counted(figures.threads, "thread")] : []), ...data.inputs];
  if (figures.device) facts.push(`measured on ${figures.device}`, `median latency ${duration(figures.latency_seconds.p50)}`);
  show("facts", facts.map((fact) => html("li", {}, fact)));

  const ofRoof = figures.roofs ? `; ${percent(figures.share_of_roof, 0)} of the roofs` : "";
  const kernels = new Set(figures.kernels.map((kernel) => kernel.name)).size;
  const dataSized = figures.data_sized_bytes ? `; ${bytes(figures.data_sized_bytes)} more is sized by data` : "";
  const tiles = [
    ["Time in kernels", duration(figures.seconds), `medians of ${counted(figures.runs, "run")}`],
    ["GFLOP/s", figures.gflops_per_second.toFixed(1), operations(figures.flops) + ofRoof],
    ["Kernels", String(kernels), counted(figures.launches, "launch", "launches")],
    ["Weights", bytes(data.weight_bytes), "as compiled"],
    ["Arena", bytes(figures.arena_bytes), `at most ${bytes(figures.peak_live_bytes)} in use${dataSized}`],
  ];
  const tile = ([name, figure, note]) =>
    html("div", {}, html("dt", {}, name), html("dd", {}, figure), html("dd", {}, note));
  show("summary", tiles.map(tile));
}

function drawRules() {
  const shares = ruleTimes.filter(([, time]) => time > 0).map(([rule, time]) => [rule, time / figures.seconds]);
  const segment = ([rule, share]) =>
    html("div", { style: `flex: ${share}; ${paint(rule)}`, ...tip(rule, percent(share)) });
  const key = ([rule, share]) =>
    html("li", { class: "dotted", style: paint(rule) }, rule, html("span", {}, percent(share)));
  show("rules", shares.map(segment));
  show("legend", shares.map(key));
}

// The table. Its cells are those of the terminal's.

/** The figure behind each column after the first. */
const SORT_KEYS = [
  "launches", "seconds", "share", "gflops_per_second", "gb_per_second", "flops_per_byte", "share_of_roof",
];

/** With no `order`, the rows are as the command listed them. */
function drawTable(order) {
  const { kernels } = figures;
  const [titles, ...lines] = data.cells.map((cells) => cells.slice(1));
  const longest = most(kernels.map((kernel) => kernel.seconds)) || 1;
  const numbers = (texts) => texts.map((text) => html("td", {}, text));
  const heading = (title, key) => {
    const sorted = key && key === order ? { "aria-sort": "descending" } : {};
    return html("th", { click: () => drawTable(key), ...sorted }, title);
  };
  const line = (row) => {
    const { name, seconds } = kernels[row];
    const keydown = (event) => event.key === "Enter" && event.currentTarget.click();
    return html(
      "tr",
      { tabindex: 0, keydown, ...standsFor(row) },
      html("td", { class: "dotted", title: name }, name),
      html("td", { class: "bar" }, html("div", { style: `--length: ${percent(seconds / longest)}` })),
      numbers(lines[row]),
    );
  };
  const rows = [...kernels.keys()].sort((a, b) => (order ? kernels[b][order] - kernels[a][order] : 0));
  const headings = titles.map((title, column) => heading(title, SORT_KEYS[column]));
  show(
    "kernels",
    html("thead", {}, html("tr", {}, heading("kernel"), heading(""), headings)),
    html("tbody", {}, rows.map(line)),
    html("tfoot", {}, html("tr", {}, numbers(["total", "", ...lines.at(-1)]))),
  );
  show(
    "kernels-note",
    "FLOPs count a multiply-add as two, and any other formula as one for each element. Bytes count each " +
      "tensor once, and of a table only what is looked up. ",
    figures.roofs ? "Roof is the speed as a share of its type's solid roof; data in cache can pass 100%." : "",
  );
  markChosen();
}

// The chosen kernel.

const TABS = { trace: "Schedule trace", loops: "Scheduled loops", code: onCpu ? "Assembly" : "Source" };
let openTab = "trace";

function chosenRow() {
  const row = Number(new URLSearchParams(location.hash.slice(1)).get("kernel"));
  return row in figures.kernels ? row : 0;
}

function markChosen() {
  const row = String(chosenRow());
  for (const node of document.querySelectorAll("[data-row]")) {
    node.classList.toggle("chosen", node.dataset.row === row);
  }
}

/** Splitting by this leaves plain text, and then a comment, a call or a number, in turn. */
const TOKENS = /(# .*|^\s*\/\/.*)|(\b[A-Za-z_]\w*(?=\())|(\b\d[\d.]*\b)/m;

function highlighted(code) {
  const kinds = ["", "comment", "call", "number"];
  const part = (text, i) => (i % 4 === 0 ? text : html("span", { class: kinds[i % 4] }, text));
  return code.split(TOKENS).flatMap((text, i) => (text ? [part(text, i)] : []));
}

function listingOf(kernel) {
  if (!data.listings) {
    const reason = "A .kiln file keeps no traces or listings. Profile the ONNX file to see them.";
    return [html("p", { class: "note" }, reason)];
  }
  const open = (key) => {
    openTab = key;
    drawDetail();
  };
  const tabs = Object.entries(TABS).map(([key, title]) =>
    html("button", { role: "tab", "aria-selected": key === openTab, click: () => open(key) }, title),
  );
  const text = data.listings[kernel.name][openTab] || "The rule took no step.";
  return [html("div", { class: "tabs", role: "tablist" }, tabs), html("pre", {}, highlighted(text))];
}

function drawDetail() {
  const kernel = figures.kernels[chosenRow()];
  if (!kernel) return show("detail", html("p", { class: "note" }, "No kernel ran."));
  const work = `${duration(kernel.seconds)} for ${operations(kernel.flops)} on ${bytes(kernel.bytes_moved)}`;
  const items = (names) => names.map((name) => html("li", {}, name));
  show(
    "detail",
    html("h2", { class: "dotted", style: paint(ruleOf(kernel)) }, kernel.name),
    html("p", {}, work),
    html("h3", {}, "Reads"),
    html("ul", { id: "reads", class: "chips" }, items(kernel.reads)),
    html("h3", {}, "Writes"),
    html("ul", { id: "writes", class: "chips" }, items(kernel.writes)),
    html("h3", {}, kernel.rules.length === 1 ? "Rule" : "Rules"),
    html("ul", { id: "rule-names", class: "chips" }, items(kernel.rules)),
    html("h3", {}, counted(kernel.nodes.length, "ONNX node")),
    html("ul", { id: "nodes" }, items(kernel.nodes)),
    listingOf(kernel),
  );
  markChosen();
}

drawSummary();
drawRules();
drawRoofline();
drawArena();
drawTable();
drawDetail();
addEventListener("hashchange", drawDetail);
