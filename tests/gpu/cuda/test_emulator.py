"""The emulator computes what a GPU would, and catches what would go wrong on one."""

import numpy as np
import pytest
from driver_api import CudaError, compile_cubin, kernel_source, launch

pytestmark = [pytest.mark.usefixtures("cuda"), pytest.mark.emulated]

X = np.arange(256, dtype="float32")

# Each of these is one kernel, so that it compiles once, and its arguments choose what it does wrong. Here
# `fault` is 1 for no barrier, 2 or 3 for one that a thread or a warp misses, and 4 for a divergent shuffle.
NEIGHBOURS = kernel_source(
    "const float* __restrict__ x, float* __restrict__ y, long long step, long long fault",
    """
    __shared__ __align__(16) float tile[64];
    const int t = threadIdx.x, first = blockIdx.x * 64;
    tile[t] = x[first + t];
    if (fault == 0 || (fault == 2 && t < 63) || (fault == 3 && t < 32)) __syncthreads();
    if (fault == 4 && t % 2 == 0) tile[t] = __shfl_sync(0xffffffff, tile[t], 0);
    y[first + t] = tile[t + step < 0 || t + step > 63 ? t : t + step];
    """,
    threads=64,
)

ACCESSES = kernel_source(
    "const float* __restrict__ x, float* __restrict__ y, long long from, long long via, long long to",
    """
    __shared__ __align__(16) float tile[8];
    *(vec<float, 4>*)&tile[from / 500 * 8] = *(const vec<float, 4>*)&x[from % 500];
    y[to] = tile[via];
    """,
    threads=1,
)

COPIES = kernel_source(
    "const float* __restrict__ x, float* __restrict__ y",
    """
    __shared__ __align__(16) float tile[8];
    tile[0] = 7.0f;
    kiln_copy_async(&tile[0], &x[4], true);
    kiln_copy_async(&tile[4], &x[1 << 20], false);
    y[0] = tile[0];
    kiln_await_copies(lag<0>());
    for (int i = 0; i < 8; ++i) y[1 + i] = tile[i];
    """,
    threads=1,
)

LAGGING = kernel_source(
    "const float* __restrict__ x, float* __restrict__ y",
    """
    __shared__ __align__(16) float tile[8];
    for (int i = 0; i < 2; ++i) {
      kiln_copy_async(&tile[4 * i], &x[4 * i], true);
      kiln_await_copies(lag<1>());
    }
    for (int i = 0; i < 8; ++i) y[i] = tile[i];
    """,
    threads=1,
)

# a is [16, 16]; b is [16, 16], with its reduction along the rows or along the columns.
PRODUCT = kernel_source(
    "const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, long long b_is_k_by_n",
    """
    __shared__ __align__(16) half_bits a_tile[256];
    __shared__ __align__(16) half_bits b_tile[256];
    const int lane = threadIdx.x;
    for (int i = lane; i < 256; i += 32) {
      a_tile[i] = kiln_float_to_half(a[i]);
      b_tile[i] = kiln_float_to_half(b[i]);
    }
    __syncthreads();
    const vec<half_bits, 8> left = kiln_load_matrix(&a_tile[lane % 16 * 16 + lane / 16 * 8]);
    const vec<half_bits, 8> right =
        b_is_k_by_n ? kiln_load_matrix_transposed(&b_tile[lane % 16 * 16 + lane / 16 * 8])
                    : kiln_load_matrix(&b_tile[(lane % 8 + lane / 16 * 8) * 16 + lane / 8 % 2 * 8]);
    for (int n = 0; n < 2; ++n) {
      vec<float, 4> sum = {{1.0f, 1.0f, 1.0f, kiln_half_to_float(0x3c00)}};
      sum = kiln_mma(left, *(const vec<half_bits, 4>*)&right.s[4 * n], sum);
      for (int i = 0; i < 4; ++i) c[(lane / 4 + i / 2 * 8) * 16 + n * 8 + lane % 4 * 2 + i % 2] = sum.s[i];
    }
    """,
    threads=32,
)


def neighbours(step, fault=0, grid=(4, 1, 1), block=(64, 1, 1)):
    return launch(NEIGHBOURS, X, np.zeros_like(X), step, fault, grid=grid, block=block)


def expected_neighbours(step):
    return X.reshape(4, 64)[:, np.clip(np.arange(64) + step, 0, 63)].ravel()


@pytest.mark.parametrize("order", ["forward", "reverse", "alternate"])
@pytest.mark.parametrize("step", [-1, 1])
def test_a_barrier_makes_the_order_of_threads_irrelevant(monkeypatch, order, step):
    monkeypatch.setenv("KILN_EMU_ORDER", order)
    np.testing.assert_array_equal(neighbours(step), expected_neighbours(step))


@pytest.mark.parametrize("step", [-1, 1])
def test_a_removed_barrier_is_caught(step):
    source = NEIGHBOURS.replace("__syncthreads();", ";")
    assert np.isnan(launch(source, X, np.zeros_like(X), step, 0, grid=(4, 1, 1), block=(64, 1, 1))).any()


@pytest.mark.parametrize(("order", "is_hidden"), [("forward", True), ("reverse", False)])
def test_one_order_alone_can_hide_a_race(monkeypatch, order, is_hidden):
    monkeypatch.setenv("KILN_EMU_ORDER", order)
    assert np.array_equal(neighbours(-1, fault=1), expected_neighbours(-1)) == is_hidden


@pytest.mark.parametrize(("fault", "what"), [(2, "barrier"), (3, "barrier"), (4, "warp instruction")])
def test_divergence_is_reported(fault, what):
    with pytest.raises(
        CudaError, match=rf"threads diverge: .* waits at the {what} on line \d+, in kernel 'test'"
    ):
        neighbours(0, fault)


@pytest.mark.parametrize(
    "limits", [{"grid": (0, 1, 1)}, {"grid": (1, 65536, 1)}, {"block": (65, 1, 1)}, {"block": (8, 3, 3)}]
)
def test_launch_limits_are_enforced(limits):
    with pytest.raises(CudaError, match="empty or too large"):
        neighbours(0, **limits)


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ((2, 0, 0), r"misaligned, in kernel 'test', block \(0, 0, 0\), thread \(0, 0, 0\), at .*\.cu:\d+"),
        ((256, 0, 0), "outside every allocation"),
        ((500, 0, 0), "outside a shared or local array"),
        ((0, 8, 0), "outside a shared or local array"),
        ((0, 0, 3), "outside every allocation"),
        ((0, 0, -1), "outside every allocation"),
    ],
)
def test_bad_accesses_are_reported(indices, message):
    with pytest.raises(CudaError, match=message):
        launch(ACCESSES, X, np.zeros(3, "float32"), *indices, block=(1, 1, 1))


def test_shared_memory_starts_as_nan():
    def read(via):
        return launch(ACCESSES, X, np.zeros(1, "float32"), 4, via, 0, block=(1, 1, 1))[0]

    assert read(3) == 7
    assert np.isnan(read(4))


def test_an_asynchronous_copy_lands_only_at_the_wait():
    result = launch(COPIES, X, np.zeros(9, "float32"), block=(1, 1, 1))
    np.testing.assert_array_equal(result, [np.nan, 4, 5, 6, 7, 0, 0, 0, 0])


@pytest.mark.parametrize("b_is_k_by_n", [0, 1])
def test_tensor_cores_multiply_matrices(b_is_k_by_n):
    a, b = np.random.default_rng(0).standard_normal((2, 16, 16)).astype("float32")
    result = launch(PRODUCT, a, b if b_is_k_by_n else b.T.copy(), np.zeros_like(a), b_is_k_by_n)
    expected = 1 + a.astype("float16").astype("float64") @ b.astype("float16")
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_shuffles_move_every_width():
    body = """
        const int source = threadIdx.x ^ 5;
        const long long wide = __shfl_sync(0xffffffff, (long long)threadIdx.x << 40, source);
        y[threadIdx.x] = __shfl_sync(0xffffffff, 0.5f * threadIdx.x, source + 32) + (double)wide;
    """
    result = launch(kernel_source("double* __restrict__ y", body, 64), np.zeros(64), block=(64, 1, 1))
    np.testing.assert_array_equal(result, (np.arange(64) ^ 5) * (2**40 + 0.5))


def test_unknown_ptx_is_refused():
    with pytest.raises(CudaError, match="no replacement"):
        compile_cubin(kernel_source("", ' asm volatile("trap;");', 1))
    with pytest.raises(CudaError, match="kiln_mma no longer holds the instruction"):
        compile_cubin(PRODUCT.replace("m16n8k16", "m16n8k8"))
    with pytest.raises(CudaError, match=r"kiln_mma_bf16 requires \.target sm_80"):
        compile_cubin(
            PRODUCT.replace("kiln_mma(", "kiln_mma_bf16(").replace(".f16.f16.", ".bf16.bf16."), "sm_75"
        )


def test_a_wait_that_lags_leaves_the_last_copy_out():
    y = launch(
        LAGGING, np.arange(8, dtype="float32"), np.zeros(8, "float32"), grid=[1, 1, 1], block=[1, 1, 1]
    )
    np.testing.assert_array_equal(y, [0, 1, 2, 3] + [np.nan] * 4)
