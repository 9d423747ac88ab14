"""Code for each architecture runs on a processor that has no more than it asks for, and on no lesser one."""

import json
import re
import subprocess
from functools import partial

import numpy as np
import onnx
import pytest
import qemu
from graphs import Graph, assert_close, data, given, onnx_runtime, op, weights
from narrow_products import INTEGER_CASES, product_in_bfloat16
from networks import conv_bn, inverted_residual, residual_network, transformer_layer
from onnx import helper
from opencl_tools import KILN
from pages import output_of
from sample_kernels import SAMPLES, WINOGRAD
from sample_models import DIGITS, DTYPES

import kiln

pytestmark = pytest.mark.slow

INF, NAN = float("inf"), float("nan")
# qemu's names. The Cortex-A53 has ARMv8.0 and nothing later.
PROCESSORS = {
    "cortex-a53": "aarch64",
    "max": "aarch64,features=dotprod+bf16",
    "Haswell": "x86-64-v3",
    "Nehalem": "x86-64-v2",
}
# Add a function only if Android's C library has it at API level 30.
ANDROID_FUNCTIONS = """
    access aligned_alloc chmod clock_gettime close dlclose dlerror dlopen dlsym fchmod fprintf free fstat
    fsync getauxval getenv getpid linkat lstat madvise memchr memcmp memcpy memfd_create memmove memset
    mkdir mmap mremap munmap open pread pthread_mutex_lock pthread_mutex_unlock pthread_self
    pthread_setname_np pthread_sigmask read
    rename sched_getaffinity sched_yield sigaddset sigemptyset snprintf stat stderr strcmp strlen syscall
    sysconf time tolower unlink utimensat write
"""


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    arm = qemu.deploy("aarch64-linux-gnu-gcc", qemu.build_for_aarch64(), tmp_path_factory.mktemp("arm"))
    x86 = qemu.deploy("clang-19", qemu.ROOT / "build", tmp_path_factory.mktemp("x86"))

    def command(processor, arch):
        if arch.startswith("aarch64"):
            return ["qemu-aarch64", "-cpu", processor, "-L", "/usr/aarch64-linux-gnu", arm]
        return ["qemu-x86_64", "-cpu", f"{processor},check=off", x86]

    return {name: qemu.Machine(f"cpu:arch={arch}", command(name, arch)) for name, arch in PROCESSORS.items()}


@pytest.fixture(params=PROCESSORS)
def machine(request, machines):
    return machines[request.param]


def check_on(machine, *outputs, oracle=None, sizes=({},), cores=(None,), tolerance=None, **options):
    graph = Graph(*outputs)
    model = kiln.compile(graph.model, target=machine.target, **options)
    for size in sizes:
        feeds = graph.feeds(**size)
        with np.errstate(all="ignore"):
            expected = oracle(*feeds.values()) if oracle else onnx_runtime(graph.model)(feeds)
        for count in cores:
            assert_close(machine.run(model, feeds, count), expected, tolerance)


def test_a_machine_names_its_own_target(machine):
    assert f"--target {machine.target},l1=" in machine.call().stdout


def test_the_runtime_calls_only_what_android_has():
    """Names that start with an underscore are the toolchain's own, and Android's has others."""
    library = qemu.build_for_aarch64() / "libkiln_runtime.so"
    listing = output_of("aarch64-linux-gnu-nm", "--dynamic", "--undefined-only", library)
    called = set(re.findall(r" U ([^_]\w*)", listing))
    assert "mmap" in called
    assert called - set(ANDROID_FUNCTIONS.split()) == set()


def test_a_convolutional_network(machine):
    wide = conv_bn(op.Relu(conv_bn(data(1, 32, 28, 28), 32, 32, 3)), 32, 12, 1)
    outputs = residual_network(data(2, 3, 61, 47)), inverted_residual(wide)
    check_on(machine, *outputs, cores=(1, 2), tolerance=(1e-4, 1e-4))


def test_a_transformer_of_any_length(machine):
    sizes = [{"batch": 1, "seq": 1}, {"batch": 3, "seq": 77}]
    check_on(machine, transformer_layer("batch", "seq"), sizes=sizes, cores=(1, 2))


def test_a_trained_network(machine):
    feeds = {"image": np.load(DIGITS / "samples.npz")["image"][:8]}
    model = kiln.compile(DIGITS / "digits.onnx", target=machine.target)
    assert_close(
        machine.run(model, feeds), onnx_runtime(onnx.load(DIGITS / "digits.onnx"))(feeds), (1e-4, 1e-4)
    )


def test_a_pack_is_checked_and_timed_there(tmp_path):
    program = qemu.build_for_aarch64() / "kiln-measure"
    needed = re.findall(r"NEEDED +(.+?)\.so", output_of("aarch64-linux-gnu-objdump", "-p", program))
    assert {"libc"} <= set(needed) <= {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-aarch64"}

    def measure():
        emulator = ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]
        return subprocess.run([*emulator, program, tmp_path, "--runs", "2"], capture_output=True, text=True)

    output_of(KILN, "pack", DIGITS / "digits.onnx", "--target", "cpu:arch=aarch64", "-o", tmp_path)
    result = measure()
    assert (result.returncode, result.stderr) == (0, "")
    (tmp_path / "times.json").write_text(result.stdout)
    shown = output_of(
        KILN, "profile", tmp_path / "model.kiln", "--measured", tmp_path / "times.json", "--json"
    )
    assert json.loads(shown)["seconds"] > 0

    np.save(tmp_path / "output_0.npy", np.load(tmp_path / "output_0.npy") + 1)
    result = measure()
    assert (result.returncode, result.stdout) == (1, "")
    assert "'probabilities': 10 of its 10 elements differ" in result.stderr


def test_every_rule(machine):
    check_on(machine, *(sample.output() for sample in SAMPLES.values()))


@pytest.mark.parametrize("make", INTEGER_CASES)
def test_integer_products_are_exact(machine, make):
    for seed in range(25):
        case = make(np.random.default_rng(seed))
        case.check(partial(machine.run, kiln.compile(case.graph.model, target=machine.target)))


def test_products_in_bfloat16(machines):
    machine = machines["max"]
    for seed in range(25):
        case = product_in_bfloat16(np.random.default_rng(seed))
        case.check(
            partial(machine.run, kiln.compile(case.graph.model, target=machine.target, precision="bf16"))
        )


def test_a_model_needs_only_the_features_that_it_uses(machines, tmp_path):
    old, new = machines["cortex-a53"], machines["max"]
    check_on(qemu.Machine(new.target, old.command), op.MatMul(data(9, 64), weights(64, 48)))
    graph = Graph(op.MatMulInteger(data(9, 64, dtype="int8"), np.ones((64, 48), "int8")))
    process = old.attempt(kiln.compile(graph.model, target=new.target), graph.feeds(), tmp_path)
    assert "this CPU lacks dotprod\n" in process.stderr


def test_winograd(machine):
    check_on(machine, WINOGRAD.output(), tolerance=(1e-4, 1e-4))


def test_weights_and_activations_in_float16(machine):
    y = op.MatMul(op.Relu(op.MatMul(data(17, 33), weights(33, 77))), weights(77, 19))
    check_on(machine, y, precision="mixed", tolerance=(4e-3, 4e-3))


@pytest.mark.parametrize(("dtype", "rtol"), [("float16", 1e-3), ("float32", 4e-6), ("float64", 1e-13)])
def test_math_functions(machine, dtype, rtol):
    """Some are generated code, and some are calls into the machine's own libm."""
    magnitudes = np.array([0, 1e-8, 1e-3, 0.1, 0.5, 1, 1.5, 2.5, 7, 30, 80, INF, NAN])
    x = given([*magnitudes, *-magnitudes], dtype)
    names = ["Exp", "Log", "Tanh", "Sin", "Cos", "Sqrt", "Reciprocal", "Floor", "Ceil", "Round"]
    outputs = [*(getattr(op, name)(x) for name in names), op.Pow(x, x), op.Mod(op.Neg(x), op.Sqrt(x), fmod=1)]

    def oracle(x):
        wide = x.astype("float64")
        results = [getattr(np, name.lower())(wide) for name in names]
        return [y.astype(dtype) for y in (*results, wide**wide, np.fmod(-x, np.sqrt(x)))]

    check_on(machine, *outputs, oracle=oracle, tolerance=(rtol, np.finfo(dtype).smallest_subnormal))


def test_float16_is_rounded_after_each_operation(machine):
    a, b = data(77, dtype="float16"), data(77, dtype="float16")
    y = op.Sub(op.Div(op.Add(a, b), b), a)
    check_on(machine, y, oracle=lambda a, b: [(a + b) / b - a], tolerance=(0, 0))


def test_nan_and_subnormals(machine):
    """x86's maximum drops a NaN in one operand, and Arm's in neither or both."""
    a, b = given([NAN, 1, -1, NAN, 1e-40] * 7), given([0, NAN, 2, NAN, -3] * 7)
    outputs = op.Max(a, b), op.Min(a, b), op.Relu(a), op.Mul(a, b), op.ReduceMax(b), op.LessOrEqual(a, b)

    def oracle(a, b):
        return [np.maximum(a, b), np.minimum(a, b), np.maximum(a, 0), a * b, b.max(keepdims=True), a <= b]

    check_on(machine, *outputs, oracle=oracle, tolerance=(0, 0))


@pytest.mark.parametrize("source", ["float16", "float32", "float64", "int64", "uint64", "int8"])
def test_casts_mean_the_same_everywhere(machine, source):
    """ONNX leaves a cast out of range open, and the processors differ. Kiln's interpreter does not."""
    if source.startswith("float"):
        values = np.array([0, 0.5, 1.9, 127.5, 256, 65519, 65520, 2.0**31, 2.0**32, 2.0**63, 1e30, INF, NAN])
        values = np.concatenate([values, -values])
    else:
        values = np.array([0, 1, -1, 127, -128, 255, 2049, 2**24 + 1, 2**53 + 1, 2**63 - 1, -(2**63)])
    with np.errstate(over="ignore"):
        x = given(values.astype(source))
    graph = Graph(*(op.Cast(x, to=helper.np_dtype_to_tensor_dtype(np.dtype(to))) for to in DTYPES))
    actual = machine.run(kiln.compile(graph.model, target=machine.target), graph.feeds())
    assert_close(actual, kiln._core.interpret(graph.model, graph.feeds()), (0, 0))


@pytest.mark.parametrize("dtype", ["int8", "int32", "int64", "uint16", "uint64"])
def test_integer_edges_mean_the_same_everywhere(machine, dtype):
    """x86 traps on a division by 0 and Arm does not, and they take long shifts differently."""
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 7, 64, 100, limits.max, *([-1, -7, limits.min] if limits.min else [])]
    a, b = given(np.array(values, dtype)[:, None]), given(values, dtype)
    divisor = given(values[1:], dtype)
    outputs = [op.Div(a, divisor), op.Mod(a, divisor), op.Mod(a, divisor, fmod=1)]
    outputs += [op.Mul(a, b), op.Max(a, b), op.Less(a, b)]
    if not limits.min:
        outputs += [op.BitShift(a, b, direction=way) for way in ("LEFT", "RIGHT")]
    graph = Graph(*outputs)
    model = kiln.compile(graph.model, target=machine.target)
    assert_close(machine.run(model, graph.feeds()), kiln._core.interpret(graph.model, graph.feeds()))
    with pytest.raises(AssertionError, match="integer division by zero"):
        machine.run(model, graph.feeds() | {"x1": np.zeros(len(values) - 1, dtype)})


@pytest.mark.parametrize(
    ("processor", "arch", "missing"),
    [
        ("Nehalem", "x86-64-v3", "avx, avx2, fma"),
        ("Haswell", "x86-64-v4", "avx512f"),
        ("Haswell", "aarch64", "neon"),
        ("cortex-a53", "x86-64", "sse2"),
    ],
)
def test_code_that_asks_too_much_is_refused(machines, processor, arch, missing, tmp_path):
    machine, graph = machines[processor], Graph(op.Relu(data(64)))
    process = machine.attempt(kiln.compile(graph.model, target=f"cpu:arch={arch}"), graph.feeds(), tmp_path)
    assert process.returncode == 1
    assert f"compiled for 'cpu:arch={arch}', and this CPU lacks {missing}" in process.stderr
    assert f"hint: compile it for '{machine.target}," in process.stderr
