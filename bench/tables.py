"""The saved measurements, as tables of Markdown."""

import statistics
from collections.abc import Iterable

import results
import turns

TITLES = {"kiln": "Kiln", "onnxruntime": "ONNX Runtime", "openvino": "OpenVINO"}
TITLES |= {"llama_cpp": "llama.cpp", "eager": "Eager", "inductor": "Inductor"}
HEADINGS = {"common": "Common models", "families": "Other families", "workloads": "Other workloads"}
MEAN = "Geometric mean"

# Its cells by column. It may lack some.
Row = dict[str, str]


def markdown(rows: list[Row]) -> str:
    if not rows:
        return ""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    alignment = ["---", *["--:"] * (len(columns) - 1)]
    lines = [columns, alignment, *([row.get(column, "") for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def threads_text(threads: int) -> str:
    return f"{threads} thread{'s' * (threads != 1)}"


def thread_counts() -> list[int]:
    return sorted({record["threads"] for record in results.read("latency").values()})


def latencies(threads: int, groups: Iterable[str] = HEADINGS) -> dict[str, dict]:
    records = results.read("latency").values()
    return {one["model"]: one for one in records if one["threads"] == threads and one["group"] in groups}


def peers_of(records: Iterable[dict]) -> list[str]:
    return list(dict.fromkeys(name for record in records for name in record["seconds"] if name != "kiln"))


def speedup_of(record: dict) -> float:
    """Over the faster peer."""
    seconds = record["seconds"]
    return min(turns.median_ratio(seconds[peer], seconds["kiln"]) for peer in peers_of([record]))


def speedup_text(speedup: float) -> str:
    return f"{speedup:.2f}" + " (a loss)" * (round(speedup, 2) < 1)


def speedups(threads: int, group: str) -> dict[str, float]:
    """The other workloads are too unlike for a mean."""
    each = {name: speedup_of(record) for name, record in latencies(threads, [group]).items()}
    has_mean = len(each) > 1 and group != "workloads"
    return each | ({MEAN: statistics.geometric_mean(each.values())} if has_mean else {})


def peak_of(records: Iterable[dict]) -> float:
    return max(record["peak"] for record in records)


def setting_of(records: list[dict]) -> str:
    processors = "; ".join(dict.fromkeys(record["machine"] for record in records))
    return f"The times are on {threads_text(records[-1]['threads'])} of: {processors}."


def setting() -> str:
    records = list(results.read("latency").values())
    if not records:
        return ""
    versions = (f"{TITLES[name]} {version}" for one in records for name, version in one["versions"].items())
    peaks = (
        f"{peak_of(latencies(n).values()) / 1e9:.0f} GFLOP/s on {threads_text(n)}" for n in thread_counts()
    )
    facts = {
        "Processor": "; ".join(dict.fromkeys(record["machine"] for record in records)),
        "Measured float32 peak": ", ".join(peaks),
        "Engines": ", ".join(dict.fromkeys(versions)),
        "Timing": turns.METHOD,
    }
    return "\n".join(f"- **{name}:** {text}" for name, text in facts.items())


def latency(threads: int) -> str:
    records = latencies(threads)
    peak = peak_of(records.values())

    def cells(name: str) -> Row:
        flops, seconds = records[name]["flops"], records[name]["seconds"]
        row = {"GFLOP": f"{flops / 1e9:.2f}"}
        row |= {f"{TITLES[engine]}, ms": f"{min(rounds) * 1e3:.1f}" for engine, rounds in seconds.items()}
        return row | {"Kiln's share of peak": f"{flops / min(seconds['kiln']) / peak:.0%}"}

    rows = []
    for group, heading in HEADINGS.items():
        each = speedups(threads, group)
        rows += [{"Model": f"*{heading}*"}] if each else []
        for name, speedup in each.items():
            text = speedup_text(speedup)
            if name == MEAN:
                rows.append({"Model": f"**{name}**", "Speed-up": f"**{text}**"})
            else:
                rows.append({"Model": name, **cells(name), "Speed-up": text})
    return markdown(rows)


def published() -> str:
    """A file counts once in the mean, however many sizes it has."""
    records = list(results.read("published").values())
    if not records:
        return ""
    rows = []
    by_file: dict[str, list[float]] = {}
    for record in records:
        name, speedup = record["model"], speedup_of(record)
        heading = (
            {"File": "", "Ready, s": ""}
            if name in by_file
            else {"File": name, "Ready, s": f"{record['ready']:.1f}"}
        )
        times = {
            f"{TITLES[engine]}, ms": f"{min(rounds) * 1e3:.2f}"
            for engine, rounds in record["seconds"].items()
        }
        rows.append(heading | {"Size": record["size"]} | times | {"Speed-up": speedup_text(speedup)})
        by_file.setdefault(name, []).append(speedup)
    mean = statistics.geometric_mean(map(statistics.geometric_mean, by_file.values()))
    rows.append({"File": f"**{MEAN}**", "Speed-up": f"**{speedup_text(mean)}**"})
    return f"{markdown(rows)}\n\n{setting_of(records)}"


def open_sizes() -> str:
    def cells(seconds: dict, compiling: dict) -> Row:
        return {
            **{f"{form.title()}, ms": f"{min(rounds) * 1e3:.1f}" for form, rounds in seconds.items()},
            "Ratio": f"{turns.median_ratio(seconds['open'], seconds['fixed']):.2f}",
            **{f"Compiling {form}, s": f"{taken:.1f}" for form, taken in compiling.items()},
        }

    return markdown(
        [{"Model": name} | cells(**record) for name, record in results.read("open_sizes").items()]
    )


def operators() -> str:
    """The cases are many, so only the losses have rows."""
    each = {name: speedup_of(record) for name, record in results.read("operators").items()}
    if not each:
        return ""
    losses = [name for name in sorted(each, key=each.__getitem__) if round(each[name], 2) < 1]
    mean, median = statistics.geometric_mean(each.values()), statistics.median(each.values())
    summary = (
        f"Over {len(each)} cases the geometric mean of the speed-ups is {mean:.2f}, and the median is "
        f"{median:.2f}. Kiln loses in {len(losses)}."
    )
    table = markdown([{"Case": name, "Speed-up": f"{each[name]:.2f}"} for name in losses])
    return f"{summary}\n\n{table}".strip()


def low_precision() -> str:
    """The times are those on the most threads."""
    records = sorted(results.read("low_precision").values(), key=lambda record: record["threads"])
    if not records:
        return ""
    rows: dict[tuple[str, str], Row] = {}
    columns: dict[str, list[float]] = {}
    for record in records:
        row = rows.setdefault(
            (record["model"], record["form"]), {"Model": record["model"], "Form": record["form"]}
        )
        for engine in ["kiln", *peers_of(records)]:
            rounds = record["seconds"].get(engine)
            row[f"{TITLES[engine]}, ms"] = f"{min(rounds) * 1e3:.1f}" if rounds else ""
        column = f"Speed-up, {threads_text(record['threads'])}"
        columns.setdefault(column, []).append(speedup_of(record))
        row[column] = speedup_text(speedup_of(record))
    means = {
        column: f"**{speedup_text(statistics.geometric_mean(each))}**" for column, each in columns.items()
    }
    table = markdown([*rows.values(), {"Model": f"**{MEAN}**"} | means])
    return f"{table}\n\n{setting_of(records)}"


def first_results() -> str:
    """From the ONNX file, on the most threads."""
    records = latencies(max(thread_counts(), default=0), ["common"])
    seconds = {name: record["first_result"] for name, record in records.items()}
    if len(seconds) > 1:
        engines = [name for name in TITLES if all(name in each for each in seconds.values())]
        seconds["**Total**"] = {name: sum(each[name] for each in seconds.values()) for name in engines}
    return markdown(
        [
            {"Model": name} | {f"{TITLES[engine]}, s": f"{value:.2f}" for engine, value in each.items()}
            for name, each in seconds.items()
        ]
    )


def startup() -> str:
    columns = {"seconds": "ms", "added_bytes": "MB added", "peak_bytes": "MB in all", "file_bytes": "file MB"}

    def cells(record: dict) -> Row:
        return {
            f"{TITLES[engine]}, {unit}": f"{figures[key] * (1e3 if unit == 'ms' else 1e-6):.0f}"
            for key, unit in columns.items()
            for engine, figures in record.items()
        }

    return markdown([{"Model": name} | cells(record) for name, record in results.read("startup").items()])


def decoding() -> str:
    records = list(results.read("decoding").values())
    rows = []
    for record in records:
        seconds = record["seconds"]
        rates = {
            TITLES[name]: f"{record['tokens'] / statistics.median(own):.1f}" for name, own in seconds.items()
        }
        row = {"Model": record["model"], "Threads": str(record["threads"]), "Work": record["work"]} | rates
        row["Speed-up"] = speedup_text(speedup_of(record))
        if record["tokens"] == 1:
            row["Share of bandwidth"] = f"{turns.median_ratio(record['reading'], seconds['kiln']):.0%}"
        rows.append(row)
    machines = "; ".join(dict.fromkeys(record["machine"] for record in records))
    return f"{markdown(rows)}\n\nThe figures are tokens a second, on: {machines}." if rows else ""


def torch_compile() -> str:
    records = list(results.read("torch_compile").values())
    rows = []
    for mode in dict.fromkeys(record["mode"] for record in records):
        own = [record for record in records if record["mode"] == mode]
        for record in own:
            times = {
                f"{TITLES[name]}, ms": f"{min(each) * 1e3:.1f}" for name, each in record["seconds"].items()
            }
            waits = {
                f"{TITLES[name]}'s first call, s": f"{record['first_call'][name]:.0f}"
                for name in ("kiln", "inductor")
            }
            rows.append(
                {"Model": record["model"], "Mode": mode}
                | times
                | {"Speed-up": speedup_text(speedup_of(record))}
                | waits
            )
        mean = statistics.geometric_mean(map(speedup_of, own))
        rows.append({"Model": f"**{MEAN}**", "Mode": mode, "Speed-up": f"**{mean:.2f}**"})
    settings = dict.fromkeys(
        f"PyTorch {one['version']}, on {threads_text(one['threads'])} of: {one['machine']}" for one in records
    )
    return f"{markdown(rows)}\n\nThe times are with {'; '.join(settings)}." if rows else ""


def depth() -> str:
    def cells(shallow: dict, deep: dict) -> Row:
        return {
            "Nodes": f"{shallow['nodes']:,}",
            "Compile, s": f"{shallow['seconds']:.2f}",
            "Nodes, deep": f"{deep['nodes']:,}",
            "Compile, deep, s": f"{deep['seconds']:.2f}",
            "Growth": f"{deep['seconds'] / shallow['seconds']:.1f}x",
        }

    return markdown([{"Network": name} | cells(**record) for name, record in results.read("depth").items()])


def avx2() -> str:
    records = results.read("avx2")
    if not records:
        return ""
    peak = peak_of(records.values())
    rates = {title: record["flops"] / record["seconds"] for title, record in records.items()}
    share = f"Share of the AVX2 peak, {peak / 1e9:.0f} GFLOP/s"
    return markdown(
        [
            {"Layer": title, "GFLOP/s": f"{rate / 1e9:.1f}", share: f"{rate / peak:.0%}"}
            for title, rate in rates.items()
        ]
    )


def measured() -> dict[str, str]:
    """Each table that has measurements, by the name that marks its place in the page."""
    each = {
        "published files": published(),
        "decoding": decoding(),
        "open sizes": open_sizes(),
        "operators": operators(),
        "setting": setting(),
        **{f"latency, {threads_text(threads)}": latency(threads) for threads in thread_counts()},
        "low precision": low_precision(),
        "torch.compile": torch_compile(),
        "first result from ONNX": first_results(),
        "first result from a saved file": startup(),
        "compile time by depth": depth(),
        "x86-64-v3": avx2(),
    }
    return {name: text for name, text in each.items() if text}
