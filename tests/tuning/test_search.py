"""What the search finds, and what it refuses to keep."""

import itertools
import json
import os
import random
import signal
import threading

import numpy as np
import pytest
from graphs import Graph, assert_close, data, onnx_runtime, op, weights
from tuning_tools import (
    PLENTY,
    code_bytes,
    column,
    laggard,
    laggards_cost_more,
    query,
    rules_of,
    sums,
    tune_by_count,
    unrolled,
)

import kiln


def check(graph, **options):
    model, feeds = kiln.compile(graph.model, **options), graph.feeds()
    assert_close(model.run(feeds).values(), onnx_runtime(graph.model)(feeds), (1e-4, 1e-4))
    return model


def test_a_poor_first_choice_is_bettered(db):
    graph = sums(1024)
    report = tune_by_count(code_bytes, graph.model, db, rules=[unrolled])
    assert [choice[1:4] for choice in report.choices] == [("unroll", 256, 1)]
    assert (report.is_complete, report.failures) == (True, [])

    untuned, tuned = check(graph, rules=[unrolled]), check(graph, rules=[unrolled], tuning=db)
    assert report.speedup == untuned.memory.code_bytes / tuned.memory.code_bytes > 1.5


def test_candidates_come_in_the_order_of_the_options(db):
    tune_by_count(lambda model: [1], sums(64).model, db, rules=[laggard])
    tried = query(db, "SELECT decisions FROM trials ORDER BY written_at")
    assert [json.loads(decisions)["way"] for (decisions,) in tried] == [1, 2, 3, 4]


def test_a_tensor_program_is_tuned(db):
    a = kiln.placeholder((1024,), name="a")
    s = kiln.Schedule([a], [kiln.compute((1024,), lambda i: a[i] * 2, name="b")])
    assert tune_by_count(code_bytes, s, db, rules=[unrolled]).speedup > 1
    tuned = kiln.build(s, rules=[unrolled], tuning=db)
    assert tuned.memory.code_bytes < kiln.build(s, rules=[unrolled]).memory.code_bytes
    assert tuned.run({"a": np.ones(1024, "float32")})["b"].tolist() == [2] * 1024

    s.split(s.get_loops("b")[0], [None, 4])
    with pytest.raises(kiln.Error, match="has nothing to tune"):
        kiln.tune(s, db)


@pytest.mark.slow
def test_a_choice_about_the_graph_is_bettered(db):
    """Counted in launches, Winograd is a poor choice."""
    x = op.Conv(data(1, 8, 16, 16), weights(64, 8, 1, 1))
    graph = Graph(op.Conv(x, weights(64, 64, 3, 3), pads=[1] * 4))
    report = tune_by_count(lambda model: [1] * len(model.launches), graph.model, db)
    assert [(choice.name, choice.tuned) for choice in report.choices] == [("winograd", 0)]
    assert report.failures == []
    assert len(check(graph, tuning=db).launches) < len(check(graph).launches)


def test_trials_go_where_the_time_is(db):
    costs = [1000, 20, 1]
    tune_by_count(lambda model: costs, sums(16, 32, 48).model, db, rules=[laggard])
    kernels = [label[:2] for (label,) in query(db, "SELECT label FROM trials ORDER BY written_at")]
    assert kernels[:3] == ["k0"] * 3
    assert sorted(kernels) == ["k0"] * 4 + ["k1"] * 4


def test_noise_alone_wins_nothing(db):
    noise = random.Random(0)
    report = tune_by_count(lambda model: [noise.uniform(1, 2)], sums(64).model, db, rules=[laggard])
    assert (report.tried, report.choices, report.speedup) == (4, [], 1)
    assert column(db, "SELECT outcome FROM trials") == ["lost"] * 4


def test_a_gain_shows_through_noise_and_drift(db):
    noise, drift = random.Random(0), itertools.count(100)

    def count(model):
        return [cost * next(drift) * noise.uniform(1, 1.5) for cost in laggards_cost_more(model)]

    report = tune_by_count(count, sums(64).model, db, rules=[laggard])
    assert [choice.tuned for choice in report.choices] == [3]


def test_a_gain_of_one_percent_is_not_believed(db):
    def count(model):
        return [100 + cost for cost in laggards_cost_more(model)]

    assert tune_by_count(count, sums(64).model, db, rules=[laggard]).choices == []


def test_a_kernel_that_gains_at_anothers_expense_is_not_kept(db):
    def count(model):
        return [10, 10] if model.launches[0].rules == ["first_only"] else [5, 20]

    def first_only(s, block, target):
        return s.describe(block).spatial_extents == (16,) and laggard(s, block, target)

    report = tune_by_count(count, sums(16, 32).model, db, rules=[first_only])
    assert query(db, "SELECT outcome, speedup FROM trials WHERE decisions = ?", '{"way":3}') == [("lost", 2)]
    assert (report.choices, query(db, "SELECT * FROM records")) == ([], [])


def test_a_search_whose_winner_is_refuted_tries_what_it_had_passed_over(db):
    def two_questions(s, block, target):
        if s.describe(block).spatial_extents != (16,):
            return False
        way, _ = s.choose("way", [0, 1]), s.choose("other", [0, 1, 2])
        return way == 0

    def count(model):
        return [10, 10] if model.launches[0].rules == ["two_questions"] else [5, 20]

    first, second = (tune_by_count(count, sums(16, 32).model, db, rules=[two_questions]) for _ in range(2))
    assert (first.is_complete, first.choices, second.tried) == (True, [], 0)
    assert '{"other":2}' in column(db, "SELECT decisions FROM trials")


def test_a_gain_that_the_whole_model_does_not_show_waits_for_the_next_search(db):
    turns = itertools.count()

    def quiet(model):
        return [laggards_cost_more(model)[0], 100]

    def disturbed(model):
        """Something else slows the tuned model in two turns of five."""
        first, second = quiet(model)
        return [first, second + 10 * (first == 1 and next(turns) % 5 < 2)]

    model = sums(16, 32).model
    report = tune_by_count(disturbed, model, db, rules=[laggard])
    assert (report.unconfirmed, report.choices) == (1, [])
    report = tune_by_count(quiet, model, db, rules=[laggard])
    assert (report.unconfirmed, report.tried, [choice.tuned for choice in report.choices]) == (0, 0, [3])


def test_a_record_that_slows_this_model_is_withdrawn(db):
    tune_by_count(laggards_cost_more, sums(64).model, db, rules=[laggard])

    def opposite(model):
        return [3 - cost for cost in laggards_cost_more(model)]

    assert tune_by_count(opposite, sums(64).model, db, rules=[laggard]).choices == []
    assert rules_of(kiln.compile(sums(64).model, rules=[laggard], tuning=db)) == ["laggard"]


SIGNATURE = "(a: float32[16], b: float32[16]) -> (c: float32[16])"
FAULTS = {
    "wrong": ("c[j] = a[j] - b[j]", "output 'add1_0' is wrong"),
    "crash": ("c[int64(a[j] * 1e15)] = b[j]", "it crashed"),
    "hang": ("for k in range(1000000000000000) { c[j] = c[j] * a[j] + b[j] }", "stopped at the time limit"),
}


@pytest.mark.parametrize("fault", ["wrong", "crash", pytest.param("hang", marks=pytest.mark.slow)])
def test_a_faulty_kernel_is_dropped_and_the_others_in_its_match_are_not(db, fault):
    body, reason = FAULTS[fault]
    kiln.register_intrinsic(
        f"sum_{fault}",
        f"func f{SIGNATURE} {{ for j in range(16) {{ block sum(i: 16 = j) {{ c[i] = a[i] + b[i] }} }} }}",
        f"func f{SIGNATURE} {{ for j in range(16) {{ {body} }} }}",
    )

    def rule(s, block, target):
        if s.choose("way", [0, 1]) == 0:
            return True
        if s.describe(block).spatial_extents != (32,):
            return False
        s.tensorize(s.split(s.get_loops(block)[0], [None, 16])[1], f"sum_{fault}")
        return True

    graph = sums(16, 32)
    report = tune_by_count(laggards_cost_more, graph.model, db, rules=[rule], time_limit=3)
    [failure] = report.failures
    assert "way=1" in failure
    assert reason in failure
    assert column(db, "SELECT outcome FROM trials WHERE decisions != '{}'") == ["failed", "kept"]
    assert rules_of(check(graph, rules=[rule], tuning=db)) == ["injective", "rule"]


def test_a_rule_that_fails_on_a_candidate_costs_only_that(db):
    def rule(s, block, target):
        way = s.choose("way", [0, 1, 2, 3])
        if way == 1:
            s.split(s.get_loops(block)[0], [None, -1])
        if way == 2:
            os.abort()
        return way == 0

    report = tune_by_count(laggards_cost_more, sums(64).model, db, rules=[rule])
    refused, crashed = report.failures
    assert "cannot split" in refused
    assert "it crashed: Aborted" in crashed
    assert [choice.tuned for choice in report.choices] == [3]


def test_a_model_that_fails_untuned_is_an_error(db):
    with pytest.raises(kiln.Error, match="cannot tune the model: it crashed"):
        kiln.tune(sums(64).model, db, rules=[lambda *_: os.abort()])
    with pytest.raises(kiln.Error, match="input 'x0' must be float32"):
        kiln.tune(sums(64).model, db, inputs={"x0": np.zeros(64)})
    with pytest.raises(kiln.Error, match="all NaN"):
        kiln.tune(sums(64).model, db, inputs={"x0": np.full(64, np.nan, "float32")})
    with pytest.raises(kiln.UnsupportedError):
        kiln.tune(Graph(op.StringNormalizer(data(4))).model, db)


@pytest.mark.parametrize("budget", [0, -1, float("nan"), float("inf")])
def test_a_bad_budget(db, budget):
    with pytest.raises(kiln.Error, match="the budget must be above 0"):
        kiln.tune(sums(64).model, db, budget=budget)
    assert not db.exists()


def test_a_spent_budget_starts_no_round(db):
    with pytest.warns(UserWarning, match="the budget is too small"):
        report = tune_by_count(code_bytes, sums(1024).model, db, rules=[unrolled], budget=1e-6)
    assert (report.tried, report.is_complete) == (0, False)


def test_a_size_that_nobody_chose_is_pointed_out(db, recwarn):
    model = sums("n").model
    with pytest.warns(UserWarning, match=r"float32\[n\] is timed at \[128\]"):
        kiln.tune(model, db, rules=[lambda *_: True])
    kiln.tune(model, db, rules=[lambda *_: True], inputs=sums("n").feeds(n=100))
    assert len(recwarn) == 0


def test_ctrl_c_stops_the_search_and_its_child(db, request):
    # A shell starts a job in the background with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    tuner, note = os.getpid(), db.with_name("child")

    def rule(s, block, target):
        if s.choose("way", [0, 1]) == 1:
            note.write_text(str(os.getpid()))
            os.kill(tuner, signal.SIGINT)
            threading.Event().wait()
        return True

    with pytest.raises(KeyboardInterrupt):
        kiln.tune(sums(64).model, db, rules=[rule], budget=PLENTY, time_limit=PLENTY)
    with pytest.raises(ProcessLookupError):
        os.kill(int(note.read_text()), 0)
