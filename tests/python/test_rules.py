"""Rules written in Python, and built-in rules applied to one block."""

import functools
import gc
import traceback
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sample_models
from programs import Program, chain, matmul, names, padded_window, raises, refused, row_sums

import kiln


def split_by_three(s, block, target):
    if s.describe(block).pattern != "contraction":
        return False
    s.split(s.get_loops(block)[-1], [3, None])
    return True


def many_kernels(count=6):
    """Products of different sizes, which are compiled on several threads."""
    inputs = ", ".join(f"float[{n + 2}, {n + 2}] x{n}" for n in range(count))
    nodes = "\n".join(f"y{n} = MatMul(x{n}, x{n})" for n in range(count))
    return sample_models.parse(f"many ({inputs}) => ({inputs.replace(' x', ' y')}) {{ {nodes} }}")


def test_a_rule_goes_ahead_of_the_built_in_ones_in_a_model():
    model, feeds = sample_models.dense(), sample_models.dense_feeds(5)
    trace = kiln.emit(model, "trace", rules=[split_by_three])
    assert ": split_by_three" in trace
    assert "[3, None]" in trace
    sample_models.assert_dense_outputs(kiln.compile(model, rules=[split_by_three]).run(feeds), feeds)


def test_blocks_that_a_rule_leaves_go_to_the_others():
    program = matmul(columns=64, relu=True)
    trace = kiln.emit(program.schedule, "trace", rules=[split_by_three])
    assert "split(k, [3, None])" in trace
    assert "vectorize(" in trace
    program.check(rules=[split_by_three])
    assert program.schedule.trace == ""


def test_rules_are_tried_in_order_until_one_takes_the_block():
    asked = []

    def rule(name, takes, s, block, target):
        asked.append(name)
        return takes and split_by_three(s, block, target)

    rules = [functools.partial(rule, name, name != "first") for name in ("first", "second", "third")]
    kiln.build(matmul().schedule, rules=rules)
    assert asked == ["first", "second"]


def test_the_steps_of_a_rule_that_declines_are_undone():
    def hesitant(s, block, target):
        return not split_by_three(s, block, target)

    s = matmul().schedule
    assert kiln.emit(s, "trace", rules=[hesitant]) == kiln.emit(s, "trace", rules=[lambda *_: False])


def test_no_rule_touches_a_schedule_that_has_a_step():
    s = matmul().schedule
    s.unroll(s.get_loop("k"))
    assert kiln.emit(s, "scheduled", rules=[split_by_three]).endswith(str(s))


def test_a_rule_is_told_of_the_target():
    seen = []

    def note(s, block, target):
        seen.append((target.name, target.vector_bytes, target.vector_registers))
        return False

    kiln.emit(matmul().schedule, "trace", target="cpu:arch=x86-64-v3", rules=[note])
    target = kiln.describe_target("cpu:arch=x86-64-v3")
    assert seen == [(target.name, 32, 16)]
    assert 0 < target.l1_bytes < target.l2_bytes
    assert "x86-64-v3" in repr(target)


class Tantrum(Exception):
    pass


@pytest.mark.parametrize("error", [Tantrum("no", 7), KeyboardInterrupt(), kiln.ScheduleError("mine")])
def test_an_exception_in_a_rule_reaches_the_caller_intact(error):
    def throw(s, block, target):
        raise error

    with pytest.raises(type(error)) as raised:
        kiln.compile(many_kernels(), rules=[throw])
    assert raised.value is error
    assert "throw" in [frame.name for frame in traceback.extract_tb(error.__traceback__)]


def test_a_refused_step_in_a_rule_is_not_swallowed():
    def reckless(s, block, target):
        s.parallel(s.get_loops(block)[-1])
        return True

    with raises("it carries a sum", kiln.ScheduleError):
        kiln.build(matmul().schedule, rules=[reckless])


def test_a_rule_says_whether_it_took_the_block():
    def forgetful(s, block, target):
        split_by_three(s, block, target)

    with raises("the rule 'forgetful' must return True or False, not None"):
        kiln.build(matmul().schedule, rules=[forgetful])


def test_a_rule_may_keep_its_arguments():
    kept = []

    def hoard(*arguments):
        if took := split_by_three(*arguments):
            kept.append(arguments)
        return took

    kiln.compile(many_kernels(), rules=[hoard])
    gc.collect()
    assert len(kept) == 6
    for s, block, target in kept:
        s.unroll(s.get_loops(block)[-1])
        assert "[3, None]" in s.trace
        assert target.name == kiln.describe_target().name


def test_a_model_does_not_keep_its_rules():
    rule = functools.partial(split_by_three)
    alive = weakref.ref(rule)
    model = kiln.build(matmul().schedule, rules=[rule])
    del rule
    assert alive() is None
    assert names(model.outputs) == ["c"]


def test_threads_compile_with_one_rule_at_once():
    with ThreadPoolExecutor(3) as pool:
        traces = list(
            pool.map(lambda _: kiln.emit(many_kernels(), "trace", rules=[split_by_three]), range(3))
        )
    assert [trace.count("[3, None]") for trace in traces] == [6, 6, 6]


def test_a_rule_may_call_a_built_in_one():
    def plain(s, block, target):
        s.apply_rule("fallback", block, target.name)
        return True

    program = matmul(64, 64, 64)
    assert kiln.emit(program.schedule, "trace", rules=[plain]) != kiln.emit(program.schedule, "trace")
    program.check(rules=[plain])


@pytest.mark.parametrize(
    ("rule", "program"),
    [
        ("matmul", matmul(12, 40, 9)),
        ("window", padded_window(70)),
        ("reduction", row_sums(5, 70)),
        ("injective", chain(6, 70)),
    ],
)
def test_each_built_in_rule_applies_by_name(rule, program):
    s = program.schedule
    s.apply_rule(rule, s.get_output_blocks()[0])
    assert "vectorize(" in s.trace
    program.check()


def test_a_rule_applies_to_one_block_of_a_partly_scheduled_program():
    product = matmul(12, 40, 9)
    (c,) = product.outputs
    k = kiln.reduce_axis(40, "r")
    doubled = kiln.compute(c.shape, lambda y, x: c[y, x] * 2, name="doubled")
    largest = kiln.compute((12,), lambda row: kiln.max(c[row, k], axis=k), name="largest")
    program = Program(product.inputs, [doubled, largest], lambda a, b: (a @ b * 2, np.max(a @ b, axis=1)))
    s = program.schedule
    i, j, r = s.get_loops("c")
    s.reorder(r, j)
    s.parallel(i)

    own_steps, untouched = s.trace, s.get_loops("largest")
    s.apply_rule("injective", "doubled")
    assert s.trace.startswith(own_steps)
    assert "vectorize(" in s.trace
    assert (s.get_loops("c"), s.get_loops("largest")) == ([i, r, j], untouched)
    s.apply_rule("reduction", "largest")
    assert s.get_loops("c") == [i, r, j]
    program.check()


def test_apply_rule_refusals():
    s = chain().schedule
    with refused(
        s, "cannot apply the rule 'matmul' to block 'c': the block does not have the structure", "injective"
    ):
        s.apply_rule("matmul", "c")
    with refused(s, "cannot apply the rule 'magic' to block 'c': there is no such rule", "injective"):
        s.apply_rule("magic", "c")
    s.unroll(s.get_loop("x"))
    with refused(
        s, "cannot apply the rule 'injective' to block 'c': its loops have already been scheduled", "no step"
    ):
        s.apply_rule("injective", "c")
