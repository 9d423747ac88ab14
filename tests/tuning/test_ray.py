"""Tuning and batch inference on a real Ray cluster. The functions named `on_cluster_...` run beside it."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx
import pytest
from graphs import Graph, data, op, weights
from tuning_tools import column, laggard, laggards_cost_more, rules_of, sums, tune_by_count

import kiln

HERE = Path(__file__).parent
KILN = Path(sys.executable).with_name("kiln")


def on_cluster_a_worker_is_killed(address, folder):
    def rule(s, block, target):
        worker = os.getppid()
        with open(folder / "workers", "a") as log:
            print(worker, file=log)
        if s.choose("way", [0, 1, 2, 3, 4]) == 3 and not (folder / "killed").exists():
            (folder / "killed").write_text(str(worker))
            os.kill(worker, signal.SIGKILL)
        return laggard(s, block, target)

    db, model = folder / "tuning.db", sums(16, 32).model
    with pytest.warns(UserWarning, match=r"goes on without the worker on 127\.0\.0\.1"):
        report = tune_by_count(laggards_cost_more, model, db, rules=[rule], ray=address)

    workers = set((folder / "workers").read_text().split())
    assert len(workers) == 2
    assert (folder / "killed").read_text() in workers
    # The best candidate was on the worker that died.
    assert (report.is_complete, report.tried, report.failures, report.speedup) == (True, 8, [], 2)
    assert rules_of(kiln.compile(model, rules=[laggard], tuning=db)) == ["injective"] * 2


def on_cluster_no_machine_matches(address, folder):
    with pytest.raises(kiln.Error, match=r"no machine of the cluster can tune for cpu:.*l2=4096") as refusal:
        kiln.tune(sums(16).model, folder / "tuning.db", target="cpu:l2=4096", ray=address)
    assert str(refusal.value).count(f"it is {kiln.devices()[0].targets[0]}") == 2


def on_cluster_the_command_sends_external_data(address, folder):
    model = Graph(op.MatMul(data(8, 64), weights(64, 64))).model
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    command = [KILN, "tune", "model.onnx", "--db", "tuning.db", "--budget", "1h", "--ray", address, "--json"]
    report = json.loads(subprocess.check_output(command, cwd=folder))
    assert (report["is_complete"], report["failures"]) == (True, [])
    assert 0 < report["tried"] <= len(column(folder / "tuning.db", "SELECT decisions FROM trials"))


def on_cluster_the_example_runs(address, folder):
    example = HERE.parents[1] / "examples/ray_batch_inference.py"
    output = subprocess.check_output([sys.executable, example, address], text=True)
    assert "1000 of 1000 digits are right" in output


def isolation():
    """Ray probes outside addresses as it starts. A namespace for processes leaves none of Ray's behind."""
    for user in [[], ["--map-root-user"]]:
        for processes in [["--pid", "--fork", "--kill-child", "--mount-proc"], []]:
            command = ["unshare", *user, "--net", *processes]
            if subprocess.run([*command, "true"], capture_output=True).returncode == 0:
                return command
    pytest.fail("unshare cannot make a network namespace here, and Ray must not start without one")


@pytest.mark.slow
def test_on_two_nodes():
    names = [name for name in globals() if name.startswith("on_cluster_")]
    # Ray keeps sockets there, whose paths must be short.
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"TMPDIR": folder, "PYTHONPATH": f"{HERE}:{HERE.parent}"}
        command = [*isolation(), sys.executable, HERE / "ray_session.py", folder, *names]
        subprocess.run(command, env=environment, check=True)


def test_nothing_else_needs_ray(db):
    script = f"""
import sys
sys.modules["ray"] = None
import kiln
model = {sums(16).model.SerializeToString()!r}
kiln.tune(model, {str(db)!r})
try:
    kiln.tune(model, {str(db)!r}, ray="127.0.0.1:1")
except kiln.Error as error:
    print(error)
"""
    assert "pip install 'kiln-compiler[ray]'" in subprocess.check_output(
        [sys.executable, "-c", script], text=True
    )
