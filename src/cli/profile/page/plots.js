
const PLOT = { width: 660, height: 360, left: 56, right: 648, top: 12, bottom: 318 };

/** A scale maps a value to a position, and has the ticks of its axis. */
function logScale(values, from, to) {
  const [low, high] = [least(values) / 1.6, most(values) * 1.9];
  const decades = Math.log10(high / low);
  const scale = (value) => from + ((to - from) * Math.log10(value / low)) / decades;
  const ticks = [];
  for (let power = 10 ** Math.floor(Math.log10(low)); power <= high; power *= 10) {
    ticks.push(...(decades > 3.5 ? [1] : [1, 2, 5]).map((factor) => factor * power));
  }
  return Object.assign(scale, { ticks: ticks.filter((tick) => tick >= low && tick <= high), low });
}

function linearScale(high, from, to) {
  const power = 10 ** Math.floor(Math.log10(high / 6));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => high / size <= 6);
  const ticks = Array.from({ length: Math.floor(high / step) + 1 }, (_, i) => i * step);
  return Object.assign((value) => from + ((to - from) * value) / high, { ticks });
}

const label = (x, y, anchor, text, attributes = {}) =>
  svg("text", { x, y, "text-anchor": anchor, ...attributes }, text);

/** `across` and `up` each have a scale, a format for its ticks, and a title. */
function plot(description, across, up, ...marks) {
  const { width, height, left, right, top, bottom } = PLOT;
  const columns = across.scale.ticks.flatMap((tick) => {
    const x = across.scale(tick);
    return [
      svg("line", { class: "grid", x1: x, x2: x, y1: top, y2: bottom }),
      label(x, bottom + 16, x > right - 14 ? "end" : "middle", tick ? across.format(tick) : "0"),
    ];
  });
  const rows = up.scale.ticks.flatMap((tick) => {
    const y = up.scale(tick);
    return [
      svg("line", { class: "grid", x1: left, x2: right, y1: y, y2: y }),
      label(left - 6, y + 4, "end", tick ? up.format(tick) : "0"),
    ];
  });
  const titles = [
    label((left + right) / 2, height - 6, "middle", across.title),
    label(-(top + bottom) / 2, 12, "middle", up.title, { transform: "rotate(-90)" }),
  ];
  const frame = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description };
  return svg("svg", frame, columns, rows, titles, ...marks);
}

// The roofline.

function drawRoof(x, y, peak, bandwidth, kind, source) {
  const start = Math.max(x.low, y.low / bandwidth);
  const [x0, y0, x1, y1] = [x(start), y(start * bandwidth), x(peak / bandwidth), y(peak)];
  const [textX, textY] = [x0 + 0.12 * (x1 - x0), y0 + 0.12 * (y1 - y0)];
  const slope = (Math.atan2(y1 - y0, x1 - x0) * 180) / Math.PI;
  return [
    svg("polyline", { class: `roof ${kind}`, points: `${x0},${y0} ${x1},${y1} ${PLOT.right},${y1}` }),
    label(textX, textY - 6, "start", `${bandwidth.toFixed(1)} GB/s ${source}`, {
      transform: `rotate(${slope} ${textX} ${textY})`,
    }),
  ];
}

function explainRoofs(roofs) {
  if (!roofs) return `The roofs could not be measured here: ${data.roofs_fault}`;
  const where = onCpu ? `on ${counted(figures.threads, "thread")}` : "on this device";
  const caveat = onCpu
    ? ""
    : " They are not the maker's peaks, which may be far higher, and they leave out copies to and from the host." +
      " Sums that other hardware takes, such as tensor cores at another precision, have another roof.";
  return (
    `The roofs were measured ${where} with Kiln's own kernels: a matrix product, and the sum of an ` +
    `array that stands for this model's data.${caveat}`
  );
}

function drawRoofline() {
  const { roofs, kernels } = figures;
  const computes = (row) => kernels[row].gflops_per_second > 0 && kernels[row].flops_per_byte > 0;
  const rows = [...kernels.keys()].filter(computes);
  const absent = kernels.filter((kernel) => kernel.seconds > 0).length - rows.length;
  show(
    "roofline-note",
    `${explainRoofs(roofs)} A circle's area is a kernel's time.`,
    absent ? ` Left out, with no arithmetic to count: ${counted(absent, "kernel")}.` : "",
  );
  if (!roofs && rows.length === 0) return;

  const intensities = rows.map((row) => kernels[row].flops_per_byte);
  const rates = rows.map((row) => kernels[row].gflops_per_second);
  const peak = roofs?.gflops_per_second;
  if (roofs) {
    intensities.push(peak / roofs.cache_gb_per_second / 4, (peak / roofs.memory_gb_per_second) * 2);
    rates.push(peak / 4, peak, ...Object.values(roofs.narrow_gflops_per_second));
  }
  const x = logScale(intensities, PLOT.left, PLOT.right);
  const y = logScale(rates, PLOT.bottom, PLOT.top);

  const lines = [];
  if (roofs) {
    if (roofs.cache_gb_per_second > 1.4 * roofs.memory_gb_per_second) {
      lines.push(...drawRoof(x, y, peak, roofs.cache_gb_per_second, "cache", "from cache"));
    }
    const source = `over ${bytes(roofs.memory_test_bytes)}`;
    lines.push(...drawRoof(x, y, peak, roofs.memory_gb_per_second, "memory", source));
    const ridge = x(peak / roofs.memory_gb_per_second);
    lines.push(label(ridge, y(peak) - 7, "end", `${peak.toFixed(1)} GFLOP/s`));
    for (const [type, rate] of Object.entries(roofs.narrow_gflops_per_second)) {
      const start = Math.min(x(rate / roofs.memory_gb_per_second), PLOT.right - 40);
      const points = `${start},${y(rate)} ${PLOT.right},${y(rate)}`;
      lines.push(svg("polyline", { class: "roof memory", points }));
      lines.push(label(PLOT.right, y(rate) - 7, "end", `${type}: ${rate.toFixed(1)} GFLOP/s`));
    }
  }
  // The smallest go on top, so that each can be pointed at.
  const [circles, names] = [[], []];
  for (const row of rows.sort((a, b) => kernels[b].share - kernels[a].share)) {
    const { name, seconds, share, flops_per_byte: intensity, gflops_per_second: rate } = kernels[row];
    const factors = kernels[row].factor_type;
    const [cx, cy, r] = [x(intensity), y(rate), Math.max(3.5, 26 * Math.sqrt(share))];
    const speed = `${short(rate)} GFLOP/s at ${short(intensity)} FLOP/B${factors ? `, in ${factors}` : ""}`;
    const hint = tip(name, `${duration(seconds)}, ${percent(share)}`, speed);
    circles.push(svg("circle", { class: "mark", cx, cy, r, ...standsFor(row), ...hint }));
    const [edge, anchor] = cx > PLOT.width / 2 ? [cx + r, "end"] : [cx - r, "start"];
    names.push(label(edge, cy + r + 14, anchor, name, { class: "name", "data-row": row }));
  }
  const across = { scale: x, format: short, title: "FLOP per byte" };
  const up = { scale: y, format: short, title: "GFLOP/s" };
  show("roofline", plot("Each kernel's speed against its intensity", across, up, lines, circles, names));
}

// The arena.

function drawArena() {
  const { launches, tenants, in_images: inImages } = data.timeline;
  const outsiders = [];
  if (inImages) outsiders.push(`${counted(inImages, "tensor")} in images`);
  if (figures.data_sized_bytes) outsiders.push(`${bytes(figures.data_sized_bytes)} whose size comes from data`);
  const elsewhere = outsiders.length ? ` Not shown: ${outsiders.join(", and ")}.` : "";
  if (figures.arena_bytes === 0 || figures.seconds === 0) {
    return show("arena-note", `This model keeps nothing in the arena.${elsewhere}`);
  }
  show(
    "arena-note",
    "Each box is a tensor, at its offset for as long as it is needed, in the colour of the kernel that " +
      "writes it. The line is the bytes in use, and the strip is the launches. A launch in a loop has all " +
      `its trips at once.${elsewhere}`,
  );

  const starts = [0];
  for (const launch of launches) starts.push(starts.at(-1) + launch.seconds);
  const strip = 10;
  const x = linearScale(starts.at(-1), PLOT.left, PLOT.right);
  const y = linearScale(figures.arena_bytes * 1.03, PLOT.bottom - strip - 4, PLOT.top);
  const during = (first, last) => ({ x: x(starts[first]), width: x(starts[last + 1]) - x(starts[first]) });
  // A tensor that lasts to the end of a loop may end at a launch that never ran.
  const nameOf = (launch) => figures.kernels[launches[launch].row]?.name ?? "the end of a loop";

  const boxes = tenants.map(({ offset, bytes: size, first, last }) =>
    svg("rect", {
      class: "mark tenant",
      ...during(first, last),
      y: y(offset + size),
      height: y(offset) - y(offset + size),
      ...standsFor(launches[first].row),
      ...tip(`${bytes(size)} at ${bytes(offset)}`, `from ${nameOf(first)}`, `to ${nameOf(last)}`),
    }),
  );
  const step = ({ row, seconds, live }, i) =>
    svg("rect", {
      class: "mark launch",
      ...during(i, i),
      y: PLOT.bottom - strip,
      height: strip,
      ...standsFor(row),
      ...tip(nameOf(i), `${duration(seconds)}, with ${bytes(live)} in use`),
    });
  const steps = launches.flatMap((launch, i) => (launch.row === null ? [] : [step(launch, i)]));
  const corners = launches.flatMap(({ seconds, live }, i) =>
    seconds > 0 ? [`${x(starts[i])},${y(live)}`, `${x(starts[i + 1])},${y(live)}`] : [],
  );
  const line = svg("polyline", { class: "roof live", points: corners.join(" ") });
  const across = { scale: x, format: duration, title: "time in kernels" };
  const up = { scale: y, format: bytes, title: "" };
  show("arena", plot("Where each intermediate tensor lies, and when", across, up, boxes, steps, line));
}
