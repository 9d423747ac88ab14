"""The runtime inside a busy process."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import emulator
import pytest
from graphs import Graph, data, op, weights
from opencl_tools import KILN
from text_models import parse

import kiln


def attention():
    x = data("n", 64)
    return Graph(op.MatMul(op.Softmax(op.MatMul(op.MatMul(x, weights(64, 64)), op.Transpose(x))), x))


def convolution():
    y = op.Relu(op.Conv(data(1, 16, "n", 16), weights(32, 16, 3, 3), pads=[1] * 4))
    return Graph(op.ReduceSum(y), op.MaxPool(y, kernel_shape=[2, 2]))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Each graph, by the path of its compiled file."""
    folder = tmp_path_factory.mktemp("load")
    graphs = {folder / f"{make.__name__}.kiln": make() for make in (attention, convolution)}
    for path, graph in graphs.items():
        kiln.compile(graph.model).save(path)
    return graphs


def bits(outputs):
    return [array.tobytes() for array in outputs.values()]


@pytest.mark.parametrize("threads", [2, 4 * os.cpu_count()], ids=["two", "four a core"])
def test_eight_callers_and_two_models_get_the_bits_of_one_thread(saved, threads):
    jobs = []
    for path, graph in saved.items():
        alone, shared = kiln.load(path, threads=1), kiln.load(path, threads=threads)
        jobs += [
            (shared, feeds, bits(alone.run(feeds))) for feeds in (graph.feeds(n=n) for n in (2, 77, 197))
        ]
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda job: bits(job[0].run(job[1])) == job[2], jobs * 40))


def test_models_come_and_go_while_others_run(saved):
    path, graph = next(iter(saved.items()))
    feeds = graph.feeds(n=77)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: bits(kiln.load(path).run(feeds)), range(200)))
    assert results == results[:1] * 200


def in_a_fresh_process(script, *arguments):
    return subprocess.Popen([sys.executable, "-c", script, *arguments], stdout=subprocess.PIPE, text=True)


def test_eight_threads_on_one_core(saved):
    """As under a quota, a worker may stop anywhere in its share, for a long time."""
    script = """if True:
        import kiln, numpy, os, sys
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        feeds = {"x0": numpy.random.default_rng(0).standard_normal((197, 64), "float32")}
        models = [kiln.load(sys.argv[1], threads=threads) for threads in (0, 8)]
        results = {y.tobytes() for model in models * 100 for y in model.run(feeds).values()}
        print(models[0].threads, len(results))"""
    assert in_a_fresh_process(script, next(iter(saved))).communicate()[0] == "1 1\n"


def test_an_idle_model_uses_no_processor(saved):
    script = """if True:
        import kiln, numpy, sys, time
        model = kiln.load(sys.argv[1], threads=4)
        model.run({"x0": numpy.ones((197, 64), "float32")})
        time.sleep(0.3)
        start = time.process_time()
        time.sleep(0.3)
        print(time.process_time() - start)"""
    assert float(in_a_fresh_process(script, next(iter(saved))).communicate()[0]) < 0.01


def resources():
    resident = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
    return resident, len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))


def assert_flat(action, times):
    for i in range(times // 10):
        action(i)
    memory, *handles = resources()
    for i in range(times):
        action(i)
    later_memory, *later_handles = resources()
    assert later_handles == handles
    assert later_memory - memory < 2 << 20


def run_a_million_times():
    """The shapes outnumber those that the runtime remembers, and one run in a hundred is refused."""
    graph = Graph(op.Softmax(op.MatMul(data("n", 4), weights(4, 4))))
    model = kiln.compile(graph.model)
    feeds = [graph.feeds(n=n) for n in range(1, 101)]
    expected = [bits(model.run(one)) for one in feeds]

    def run(i):
        assert bits(model.run(feeds[i % 100])) == expected[i % 100]
        if i % 100 == 0:
            with pytest.raises(kiln.Error):
                model.run({})

    assert_flat(run, 1_000_000)


def load_again_and_again(path, feeds):
    assert_flat(lambda _: kiln.load(path).run(feeds), 3000)


def with_a_heap_of_its_own(check, *arguments):
    """Where earlier tests left large arrays, Linux may fill the heap out to huge pages at any time."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(check, *arguments).result()


@pytest.mark.slow
def test_a_million_runs_keep_their_bits_and_their_memory():
    with_a_heap_of_its_own(run_a_million_times)


@pytest.mark.slow
def test_loading_leaks_nothing(saved):
    path, graph = next(iter(saved.items()))
    with_a_heap_of_its_own(load_again_and_again, path, graph.feeds(n=77))


def test_ctrl_c_stops_a_run_and_the_model_runs_again(tmp_path):
    text = """g (int64 n, float[2] x) => (float y) {
        y = Loop<body = b (int64 i, bool c, float[2] s) => (bool d, float t) {
            d = Identity(c)  t = Neg(s) }>(n, "", x)
    }"""
    kiln.compile(parse(text)).save(tmp_path / "loop.kiln")
    script = """if True:
        import kiln, numpy, os, signal, sys, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model, x = kiln.load(sys.argv[1]), numpy.ones(2, "float32")
        try:
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
            model.run({"n": numpy.array(2**31 - 1), "x": x})
        except KeyboardInterrupt:
            print(model.run({"n": numpy.array(3), "x": x})["y"], os.times().user < 10)"""
    assert in_a_fresh_process(script, tmp_path / "loop.kiln").communicate()[0] == "[-1. -1.] True\n"


def test_a_kill_during_a_save_leaves_the_old_file_whole(tmp_path):
    """The system kills a process that writes past its limit, which here is in the middle of the weights."""
    path = tmp_path / "model.kiln"
    kiln.compile(Graph(op.Neg(data(3))).model).save(path)
    old = path.read_bytes()
    kiln.compile(Graph(op.Add(data(1 << 18), weights(1 << 18))).model).save(tmp_path / "large.kiln")
    script = """if True:
        import kiln, resource, signal, sys
        model = kiln.load(sys.argv[1])
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 19, 1 << 19))
        model.save(sys.argv[2])"""
    assert in_a_fresh_process(script, tmp_path / "large.kiln", path).wait() == -signal.SIGXFSZ
    assert path.read_bytes() == old


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [
        "cpu:arch=x86-64-v3",
        "cpu:arch=aarch64",
        "opencl:vector_bytes=16,max_threads=256,local_memory=32768,fast_local=1,units=16,fp16=0",
        "adreno",
        "cuda:arch=sm_90",
    ],
)
def test_compiling_twice_gives_the_same_bytes(target, tmp_path):
    """Two processes, at different addresses, of which one compiles its kernels one after another."""
    environment = emulator.real_machine() if target.startswith("cuda") else None
    for graph in (attention(), convolution()):
        (tmp_path / "model.onnx").write_bytes(graph.model.SerializeToString())
        command = [KILN, "compile", "model.onnx", "--target", target, "-o"]
        one_core = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
        for call in ([*command, "a.kiln"], [*one_core, *command, "b.kiln"]):
            subprocess.run(call, cwd=tmp_path, env=environment, check=True)
        assert (tmp_path / "a.kiln").read_bytes() == (tmp_path / "b.kiln").read_bytes()
