
function drawSummary() {
  document.title = `${data.file} · Kiln profile`;
  show("file", data.file);
  const facts = [figures.target, ...(onCpu ? [counted(figures.threads, "thread")] : []), ...data.inputs];
  show("facts", facts.map((fact) => html("li", {}, fact)));

  const ofRoof = figures.roofs ? `; ${percent(figures.share_of_roof, 0)} of the roofs` : "";
  const kernels = new Set(figures.kernels.map((kernel) => kernel.name)).size;
  const tiles = [
    ["Time in kernels", duration(figures.seconds), `medians of ${counted(figures.runs, "run")}`],
    ["GFLOP/s", figures.gflops_per_second.toFixed(1), operations(figures.flops) + ofRoof],
    ["Kernels", String(kernels), counted(figures.launches, "launch", "launches")],
    ["Weights", bytes(data.weight_bytes), "as compiled"],
    ["Arena", bytes(figures.arena_bytes), `at most ${bytes(figures.peak_live_bytes)} in use`],
  ];
  show("summary", tiles.map(([name, ...lines]) => html("div", {}, html("dt", {}, name), lines.map((line) => html("dd", {}, line)))));
}

function drawRules() {
  const shares = ruleTimes.filter(([, seconds]) => seconds > 0).map(([rule, seconds]) => [rule, seconds / figures.seconds]);
  show("rules", shares.map(([rule, share]) => html("div", { style: `flex: ${share}; ${paint(rule)}`, ...tip(rule, percent(share)) })));
  show("legend", shares.map(([rule, share]) => html("li", { class: "dotted", style: paint(rule) }, rule, html("span", {}, percent(share)))));
}

// The table. Its columns are those of the terminal's.

const COLUMNS = [
  { title: "launches", key: "launches", format: String },
  { title: "ms", key: "seconds", format: (seconds) => (1e3 * seconds).toFixed(3) },
  { title: "share", key: "share", format: percent },
  { title: "GFLOP/s", key: "gflops_per_second", format: (rate) => rate.toFixed(1) },
  { title: "GB/s", key: "gb_per_second", format: (rate) => rate.toFixed(1) },
  { title: "FLOP/B", key: "flops_per_byte", format: (intensity) => intensity.toFixed(1) },
  ...(figures.roofs ? [{ title: "roof", key: "share_of_roof", format: (share) => percent(share, 0) }] : []),
];

/** With no `order`, the rows are as the command listed them. */
function drawTable(order) {
  const { kernels } = figures;
  const longest = most(kernels.map((kernel) => kernel.seconds));
  const cells = (row) => COLUMNS.map(({ key, format }) => html("td", {}, format(row[key])));
  const heading = (title, key) =>
    html("th", { click: () => drawTable(key), ...(key && key === order ? { "aria-sort": "descending" } : {}) }, title);
  const line = (row) => {
    const kernel = kernels[row];
    const keydown = (event) => event.key === "Enter" && event.currentTarget.click();
    return html(
      "tr",
      { class: kernel.seconds > 0 ? "" : "idle", tabindex: 0, keydown, ...standsFor(row) },
      html("td", { class: "dotted", title: kernel.name }, kernel.name),
      html("td", { class: "bar" }, html("div", { style: `--length: ${percent(kernel.seconds / (longest || 1))}` })),
      cells(kernel),
    );
  };
  const rows = [...kernels.keys()].sort((a, b) => (order ? kernels[b][order] - kernels[a][order] : 0));
  show(
    "kernels",
    html("thead", {}, html("tr", {}, heading("kernel"), heading(""), COLUMNS.map(({ title, key }) => heading(title, key)))),
    html("tbody", {}, rows.map(line)),
    html("tfoot", {}, html("tr", {}, html("td", {}, "total"), html("td"), cells({ ...figures, share: figures.seconds > 0 ? 1 : 0 }))),
  );
  show(
    "kernels-note",
    "FLOPs count a multiply-add as two, and any other formula as one for each element. Bytes count each of a kernel's " +
      "tensors once, and whole, so they overstate one that reads only a part. ",
    figures.roofs ? "Roof is the speed as a share of the solid roof; data in cache can take it past 100%." : "",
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
  for (const node of document.querySelectorAll("[data-row]")) node.classList.toggle("chosen", node.dataset.row === row);
}

function listingOf(kernel) {
  if (!data.listings) {
    const reason =
      "There is no trace or code to show: a .kiln file keeps only what it needs to run, and not how its kernels " +
      "were scheduled, or a listing of each. Profile the ONNX file to see them.";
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
  return [html("div", { class: "tabs", role: "tablist" }, tabs), html("pre", {}, text)];
}

function drawDetail() {
  const kernel = figures.kernels[chosenRow()];
  if (!kernel) return show("detail", html("p", { class: "note" }, "This model has no kernels."));
  const work = `${duration(kernel.seconds)} for ${operations(kernel.flops)} on ${bytes(kernel.bytes_moved)}`;
  const chips = (id, names) => html("ul", { id, class: "chips" }, names.map((name) => html("li", {}, name)));
  show(
    "detail",
    html("h2", { class: "dotted", style: paint(ruleOf(kernel)) }, kernel.name),
    html("p", {}, kernel.seconds > 0 ? work : "It did not run on these inputs."),
    html("h3", {}, "Rule"),
    chips("rule-names", kernel.rules),
    html("h3", {}, "ONNX nodes"),
    chips("nodes", kernel.nodes),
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
