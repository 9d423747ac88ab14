"""The arithmetic behind the tables of docs/performance.md. Nothing here is timed."""

import onnx
import pytest
import report
import results
import tables
from graphs import Graph, data, op, weights
from reference import reference_of


@pytest.fixture
def record(tmp_path, monkeypatch):
    """Saves a model's times on one thread, on a machine whose peak is 100 GFLOP/s."""
    monkeypatch.setattr(results, "FOLDER", tmp_path)

    def save(model, **seconds):
        facts = {"model": model, "group": "common", "threads": 1, "flops": 1e9, "peak": 1e11}
        setting = {"machine": "A processor", "versions": dict.fromkeys(seconds, "1.0")}
        times = {"seconds": seconds, "first_result": dict.fromkeys(seconds, 0.5)}
        results.write("latency", f"{model}/1", facts | setting | times)

    return save


def reference_for(output, folder):
    graph = Graph(output)
    onnx.save(graph.model, folder / "model.onnx")
    return reference_of(folder / "model.onnx", graph.feeds())


@pytest.mark.parametrize(
    ("output", "multiply_adds"),
    [
        (op.Conv(data(2, 6, 9, 9), weights(4, 3, 3, 3), group=2), 2 * 4 * 7 * 7 * 27),
        (op.MatMul(data(2, 5, 7), weights(7, 3)), 2 * 5 * 7 * 3),
        (op.Gemm(data(7, 5), weights(3, 7), transA=1, transB=1), 5 * 7 * 3),
    ],
)
def test_a_model_s_arithmetic_is_counted_from_its_definition(output, multiply_adds, tmp_path):
    assert reference_for(op.Relu(output), tmp_path).flops == 2 * multiply_adds


@pytest.mark.parametrize("factor", [1.001, float("nan")])
def test_a_wrong_result_is_not_timed(factor, tmp_path):
    reference = reference_for(op.Relu(data(64)), tmp_path)
    reference.check(reference.outputs, "kiln")
    with pytest.raises(ValueError, match="kiln gives a wrong result"):
        reference.check([factor * y for y in reference.outputs], "kiln")


def test_the_speed_up_is_over_the_faster_peer_and_a_loss_is_shown(record):
    record("wins", kiln=[0.02, 0.04, 0.02], onnxruntime=[0.09, 0.18, 0.09], openvino=[0.04, 0.08, 0.05])
    record("loses", kiln=[0.04], onnxruntime=[0.02], openvino=[0.03])
    assert tables.latency(threads=1).splitlines()[3:] == [
        "| wins | 1.00 | 20.0 | 90.0 | 40.0 | 50% | 2.00 |",
        "| loses | 1.00 | 40.0 | 20.0 | 30.0 | 25% | 0.50 (a loss) |",
        "| **Geometric mean** |  |  |  |  |  | **1.00** |",
    ]


def test_low_precision_has_a_column_for_each_count_of_threads(record):
    for threads, own in ((2, 0.01), (1, 0.04)):
        seconds = {"kiln": [own], "openvino": [0.02]}
        facts = {"model": "net", "form": "int4", "threads": threads, "machine": "A processor"}
        results.write("low_precision", f"net/{threads}", facts | {"seconds": seconds})
    assert tables.low_precision().splitlines()[2:] == [
        "| net | int4 | 10.0 | 20.0 | 0.50 (a loss) | 2.00 |",
        "| **Geometric mean** |  |  |  | **0.50 (a loss)** | **2.00** |",
        "",
        "The times are on 2 threads of: A processor.",
    ]


def test_a_published_file_counts_once_and_its_losses_are_shown(record):
    for model, size, own in (("net", "small", 0.04), ("net", "large", 0.01), ("other", "any", 0.005)):
        facts = {"model": model, "size": size, "threads": 2, "ready": 1.5, "machine": "A processor"}
        results.write("published", model + size, facts | {"seconds": {"kiln": [own], "onnxruntime": [0.02]}})
    assert tables.published().splitlines()[2:6] == [
        "| net | 1.5 | small | 40.00 | 20.00 | 0.50 (a loss) |",
        "|  |  | large | 10.00 | 20.00 | 2.00 |",
        "| other | 1.5 | any | 5.00 | 20.00 | 4.00 |",
        "| **Geometric mean** |  |  |  |  | **2.00** |",
    ]


def test_the_operators_that_lose_are_listed(record):
    for name, own in (("Fast", 0.005), ("Slow", 0.04)):
        results.write("operators", name, {"seconds": {"kiln": [own], "onnxruntime": [0.02]}})
    lines = tables.operators().splitlines()
    assert "speed-ups is 1.41" in lines[0]
    assert lines[4:] == ["| Slow | 0.50 |"]


def test_the_page_keeps_its_prose_and_the_tables_that_were_not_measured():
    page = f"Before\n{report.marked('a', 'old')}\nBetween\n{report.marked('b', 'kept')}\nAfter\n"
    assert report.with_tables(page, {"a": "new"}) == page.replace("old", "new")
    assert report.with_tables(page, {"c": "new"}) == page
