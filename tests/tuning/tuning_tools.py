"""Models and rules whose best choices are known, and searches that count instead of timing."""

import sqlite3
from contextlib import closing
from functools import partial
from unittest import mock

from graphs import Graph, data, op

import kiln

# A search with this budget ends when it has tried everything.
PLENTY = 3600


def sums(*lengths):
    """A model with one kernel of its own for each length."""
    return Graph(*(op.Add(data(length), data(length)) for length in lengths))


def unrolled(s, block, target):
    """A rule whose default, 256, makes the most code, and whose best option, 1, is neither first nor last."""
    _, inner = s.split(s.get_loops(block)[-1], [None, s.choose("unroll", [256, 128, 1, 64])])
    s.unroll(inner)
    return True


def code_bytes(model):
    return [model.memory.code_bytes] * len(model.launches)


def laggard(s, block, target):
    """A rule that takes every block, unless its choice is 3, which leaves the block to the built-in rules."""
    return s.choose("way", [0, 1, 2, 3, 4]) != 3


def laggards_cost_more(model):
    """Any rule but the built-in one is twice as costly."""
    return [1 if launch.rules == ["injective"] else 2 for launch in model.launches]


def tune_by_count(count, model, db, **options):
    """`count` gives a cost for each of a model's launches."""
    with mock.patch.object(kiln._core, "tune", partial(kiln._core.tune, count=count)):
        return kiln.tune(model, db, **{"budget": PLENTY} | options)


def query(db, statement, *arguments):
    with closing(sqlite3.connect(db)) as connection, connection:
        return connection.execute(statement, arguments).fetchall()


def column(db, statement):
    return sorted(row[0] for row in query(db, statement))


def rules_of(model):
    return [rule for launch in model.launches for rule in launch.rules]
