"""Prints the tables of the saved measurements, and draws their chart."""

import argparse
import re
from pathlib import Path

import results
import tables

PAGE = Path(__file__).resolve().parent.parent / "docs" / "performance.md"
CHART = "speedup.svg"


def marked(name: str, table: str) -> str:
    return f"<!-- bench: {name} -->\n\n{table}\n\n<!-- end -->"


def with_tables(page: str, measured: dict[str, str]) -> str:
    """The page has places only for the tables that help a reader choose. One that was not measured stays."""
    return re.sub(
        r"(?s)<!-- bench: (.+?) -->.*?<!-- end -->",
        lambda place: marked(place[1], measured[place[1]]) if place[1] in measured else place[0],
        page,
    )


def draw_chart(path: Path) -> None:
    import chart  # Only now, since it takes Matplotlib.

    groups: chart.Speedups = {}
    for group, heading in tables.HEADINGS.items():
        for threads in tables.thread_counts():
            for name, speedup in tables.speedups(threads, group).items():
                groups.setdefault(heading, {}).setdefault(name, {})[threads] = speedup
    for rows in groups.values():
        if tables.MEAN in rows:
            rows[tables.MEAN] = rows.pop(tables.MEAN)
    peers = [tables.TITLES[peer] for peer in tables.peers_of(results.read("latency").values())]
    against = "the faster of " * (len(peers) > 1) + " and ".join(peers)
    chart.draw(groups, f"Kiln's speed-up over {against}, in float32", path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--docs", action="store_true", help="put the tables and the chart in the manual")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="where the chart goes, as .svg or .png")
    args = parser.parse_args()
    measured = tables.measured()
    if not measured:
        parser.error("nothing has been measured yet; run `make bench`")

    print("\n\n".join(marked(name, table) for name, table in measured.items()))
    if args.docs:
        PAGE.write_text(with_tables(PAGE.read_text("utf-8"), measured), "utf-8")
    if tables.thread_counts():
        path = args.chart or (PAGE.parent if args.docs else results.FOLDER) / CHART
        draw_chart(path)
        print(f"\nThe chart is {path}")


if __name__ == "__main__":
    main()
