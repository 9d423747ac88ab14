"""Fourier transforms against NumPy, and the windows and filters that go with them."""

import numpy as np
import pytest
from graphs import Graph, check, data, each, onnx_runtime, op

import kiln


def parts(z, dtype):
    return [np.stack([z.real, z.imag], -1).astype(dtype)]


def numbers(x):
    return x[..., 0].astype("complex128") + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


# One product, two factors, a prime, and then three factors and a large prime factor.
@pytest.mark.parametrize(
    "length", [1, 12, 400, 67, *(pytest.param(n, marks=pytest.mark.slow) for n in (8192, 2 * 131))]
)
def test_fixed_lengths(length):
    y = op.DFT(data(2, length, 2, dtype="float64"))
    check(y, oracle=lambda x: parts(np.fft.fft(numbers(x)), x.dtype), tolerance=(0, 1e-11))


def test_a_symbolic_length_along_an_inner_axis():
    y = op.DFT(data(2, "n", 3, 1), None, 1, onesided=1)

    def oracle(x):
        return parts(np.fft.rfft(x[..., 0], axis=1), x.dtype)

    check(y, oracle=oracle, sizes=each(n=[1, 2, 77]), tolerance=(0, 5e-5))


@pytest.mark.parametrize("length", [None, 9, 70])
def test_the_real_inverse(length):
    y = op.DFT(data("n", 7, 2), length, inverse=1, onesided=1)
    check(
        y, oracle=lambda x: [np.fft.irfft(numbers(x), length)[..., None].astype(x.dtype)], sizes=each(n=[3])
    )


def test_a_mel_spectrogram_of_any_duration():
    spectrum = op.STFT(data(1, "samples", 1), 160, op.HannWindow(400))
    power = op.ReduceSumSquare(spectrum, [-1], keepdims=0)
    y = op.MatMul(power, op.MelWeightMatrix(40, 400, 16_000, 20.0, 7600.0))
    check(y, sizes=each(samples=[400, 1111]), tolerance=(1e-3, 1e-3))


def test_windows_of_a_symbolic_size():
    size = op.Size(data("n"))
    windows = op.HannWindow(size), op.HammingWindow(size, periodic=0), op.BlackmanWindow(size)
    check(*windows, sizes=each(n=[2, 77]))


@pytest.mark.parametrize("length", [20, 16])
def test_the_real_bins_of_a_real_signal_lean_as_in_onnx_runtime(length):
    """Exported vocoders take the sign of a phase from them. Its rounding leans so in most frames."""
    graph = Graph(op.DFT(data(500, length, 1), axis=1, onesided=1), opset=17)
    spectra = [
        *kiln.compile(graph.model).run(graph.feeds()).values(),
        *onnx_runtime(graph.model)(graph.feeds()),
    ]
    ours, theirs = (np.median(np.sign(y[:, [0, -1], 0] * y[:, [0, -1], 1]), axis=0) for y in spectra)
    assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("inverse", [0, 1])
def test_open_lengths_that_are_smooth_prime_or_neither(inverse):
    y = op.DFT(data(2, "n", 2), inverse=inverse)
    transform = np.fft.ifft if inverse else np.fft.fft
    sizes = each(n=[1, 2, 3, 16, 60, 97, 2 * 131, 400, 1009, 1024])
    check(y, oracle=lambda x: parts(transform(numbers(x)), x.dtype), sizes=sizes, tolerance=(0, 1e-4))
