"""Records: killing, resuming, sharing, merging, and those that do not apply."""

import multiprocessing
import os
import signal
import sqlite3

import pytest
from tuning_tools import column, laggard, laggards_cost_more, query, rules_of, sums, tune_by_count

import kiln

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def tune(db, *lengths, rule=laggard):
    return tune_by_count(laggards_cost_more, sums(*lengths).model, db, rules=[rule])


def rules_with(db, *lengths, rule=laggard, **options):
    return rules_of(kiln.compile(sums(*lengths).model, rules=[rule], tuning=db, **options))


def in_processes(*functions):
    """Runs them side by side, and returns how each ended."""
    processes = [multiprocessing.get_context("fork").Process(target=function) for function in functions]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    return [process.exitcode for process in processes]


def test_records_carry_over_to_other_models(db):
    tune(db, 16, 32)
    assert rules_with(db, 48, 32) == ["laggard", "injective"]
    assert tune(db, 48, 32).tried == 4


def test_a_second_search_repeats_nothing(db):
    first, second = tune(db, 16), tune(db, 16)
    assert (first.tried, second.tried) == (4, 0)
    assert (first.choices, first.speedup) == (second.choices, 2)


def test_a_killed_tuner_loses_nothing_and_the_next_resumes(db):
    def doomed():
        tuner = os.getpid()

        def rule(s, block, target):
            if s.choose("way", [0, 1, 2, 3, 4]) == 4:
                os.kill(tuner, signal.SIGKILL)
            return laggard(s, block, target)

        tune(db, 16, rule=rule)

    assert in_processes(doomed) == [-signal.SIGKILL]
    assert query(db, "PRAGMA integrity_check") == [("ok",)]
    outcomes = query(db, "SELECT outcome FROM trials WHERE decisions != '{}' ORDER BY decisions")
    assert outcomes == [("lost",), ("lost",), ("won",), ("begun",)]
    # The winner has yet to be confirmed.
    assert rules_with(db, 16) == ["laggard"]

    assert tune(db, 16).tried == 1
    assert rules_with(db, 16) == ["injective"]


def test_a_kill_in_the_middle_of_a_write_is_rolled_back(db):
    tune(db, 16)

    def doomed():
        connection = sqlite3.connect(db)
        # So that the change reaches the file before it is committed.
        connection.execute("PRAGMA cache_size = 1")
        connection.execute("UPDATE records SET decisions = hex(zeroblob(1000000))")
        os.kill(os.getpid(), signal.SIGKILL)

    assert in_processes(doomed) == [-signal.SIGKILL]
    assert db.stat().st_size > 1_000_000
    assert rules_with(db, 16) == ["injective"]


def test_tuners_share_a_database(db):
    assert in_processes(lambda: tune(db, 16, 32), lambda: tune(db, 32, 48)) == [0, 0]
    assert rules_with(db, 16, 32, 48) == ["injective"] * 3
    assert column(db, "SELECT DISTINCT outcome FROM trials") == ["kept", "lost"]


def test_databases_merge(db):
    first, second = db.with_name("first.db"), db.with_name("second.db")
    tune(first, 16, 32)
    tune(second, 32, 48)
    query(second, "UPDATE records SET decisions = '{}' WHERE label LIKE 'k0%'")
    for order in [(first, second), (second, first)]:
        db.unlink(missing_ok=True)
        kiln.merge_tuning(db, *order)
        assert rules_with(db, 16, 32, 48) == ["injective", "laggard", "injective"]
    assert tune(db, 16, 48).tried == 0


def test_a_record_that_no_longer_applies_is_skipped_until_it_is_tuned_again(db):
    def changed(s, block, target):
        return s.choose("way", [0, 7]) == 0

    tune(db, 16)
    with pytest.warns(UserWarning, match="record for 'k0_.*' is skipped: way=3 is no longer offered"):
        assert rules_with(db, 16, rule=changed) == ["changed"]
    with pytest.warns(UserWarning, match="is skipped"):
        tune(db, 16, rule=changed)
    assert rules_with(db, 16, rule=changed) == ["injective"]


def test_a_database_for_something_else_is_pointed_out(db):
    tune(db, 16)
    with pytest.warns(UserWarning, match="has no records for the target cpu:.*l2=4096, only for cpu:"):
        assert rules_with(db, 16, target="cpu:l2=4096") == ["laggard"]
    with pytest.warns(UserWarning, match="has nothing on any kernel of this model"):
        assert rules_with(db, 17) == ["laggard"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda db: db.write_text("not a database, but a text of some length"), "file is not a database"),
        (lambda db: query(db, "PRAGMA application_id = 7"), "is not a tuning database"),
        (lambda db: query(db, "PRAGMA user_version = 2"), "of version 2, but this Kiln reads version 1"),
        (lambda db: query(db, "UPDATE records SET decisions = '[1]'"), "not a JSON object of integers"),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(db, damage, message):
    tune(db, 16)
    damage(db)
    before = db.read_bytes()
    for use in [lambda: rules_with(db, 16), lambda: tune(db, 16)]:
        with pytest.raises(kiln.Error, match=f"tuning.db: .*{message}"):
            use()
    assert db.read_bytes() == before


def test_a_missing_file_is_not_made_by_reading(db):
    with pytest.raises(kiln.Error, match=r"tuning\.db: .*No such file"):
        rules_with(db, 16)
    with pytest.raises(kiln.Error, match=r"other\.db: .*No such file"):
        kiln.merge_tuning(db, db.with_name("other.db"))
    assert not db.exists()
