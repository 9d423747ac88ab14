"""Draws speed-ups as bars that start at 1, so that a loss points the other way."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from tables import threads_text

# For each group's title and each row's name, the speed-up at each number of threads.
Speedups = dict[str, dict[str, dict[int, float]]]

WINS = ("#8fb8de", "#1f5fa6", "#0b2c52")
LOSSES = ("#f3b98b", "#c8551b", "#70290a")
INK = "#24292f"
STYLE = {
    "font.size": 9,
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
    # The same figures give the same file.
    "svg.hashsalt": "kiln",
}


@matplotlib.rc_context(STYLE)
def draw(groups: Speedups, title: str, path: Path) -> None:
    rows = [row for group in groups.values() for row in group.values()]
    counts = sorted({threads for row in rows for threads in row})
    values = [value for row in rows for value in row.values()]
    shade = {threads: i % len(WINS) for i, threads in enumerate(counts)}
    thickness = 0.8 / len(counts)

    figure = Figure(figsize=(7.5, 1 + 0.3 * (len(rows) + len(groups))), layout="constrained")
    axes = figure.subplots()
    labels: list[tuple[str, bool]] = []
    for heading, group in groups.items():
        labels.append((heading, True))
        for name, row in group.items():
            for threads, value in row.items():
                y = len(labels) - 0.4 + thickness * (counts.index(threads) + 0.5)
                color = (WINS if value >= 1 else LOSSES)[shade[threads]]
                bar = axes.barh(y, value - 1, thickness, left=1, color=color)
                axes.bar_label(bar, [f"{value:.2f}"], padding=3, fontsize=7.5)
            labels.append((name, False))

    axes.set_yticks(range(len(labels)), [text for text, _ in labels])
    for label, (_, is_heading) in zip(axes.get_yticklabels(), labels, strict=True):
        label.set_fontweight("bold" if is_heading else "normal")
    least, most = min(*values, 0.95), max(*values, 1.05)
    margin = 0.08 * (most - least)
    axes.set(ylim=(len(labels) - 0.3, -0.6), xlim=(least - margin, most + margin))
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 2.5, 5, 10]))
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color=INK, linewidth=1)
    axes.grid(axis="x", color="#e3e6ea")
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    figure.suptitle(title, x=0.01, horizontalalignment="left", fontweight="bold")
    keys = [Patch(color=WINS[shade[threads]], label=threads_text(threads)) for threads in counts]
    if min(values) < 1:
        keys.append(Patch(color=LOSSES[1], label="Kiln is slower"))
    figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    figure.savefig(path, metadata={"Date": None})
