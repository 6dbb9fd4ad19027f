import random

import numpy as np
import pytest
import torch

from sweeps import Skip, make_tensor
from sweeps.benchmarks._params import skip_if_refused
from sweeps.benchmarks._transforms import NORMS, TRANSFORMS
from sweeps.benchmarks.fft import fft
from sweeps.benchmarks.fft_r2c import fft_r2c
from sweeps.harness.failures import Wrong

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf support is experimental")

LAYOUT = {"shape": [6, 10, 9], "steps": [1, 2, 1], "order": [2, 0, 1]}


def draw_layout(draw, ndim):
    longest = {1: 20_000, 2: 300, 3: 40}[ndim]
    return {
        "shape": [round(2 * (longest / 2) ** draw.random()) for _ in range(ndim)],
        "steps": draw.choices([1, 1, 2, 3], k=ndim),
        "order": draw.sample(range(ndim), ndim),
    }


def draw_cases(op, count):
    draw, transform = random.Random(op), TRANSFORMS[op]
    real, complex_ = ["float32", "float64"], ["complex64", "complex128"]
    for _ in range(count):
        ndim = draw.randint(transform.rank or 1, 3)
        yield {
            "op": op,
            "dtype": draw.choice(
                {"r2c": real, "c2r": complex_}.get(transform.kernel, real + complex_)
            ),
            "x": draw_layout(draw, ndim),
            "dim": draw.sample(range(ndim), transform.rank or draw.randint(1, ndim)),
            "norm": draw.choice(NORMS),
            "odd": transform.kernel == "c2r" and draw.random() < 0.5,
            "device": "cpu",
        }


def with_numpy(case, x):
    family, axes, norm = case["op"].rstrip("2n"), case["dim"], case["norm"]
    x = x.astype(np.result_type(x, np.float64))
    sizes = [x.shape[axis] for axis in axes]
    if family in ("irfft", "hfft"):
        sizes[-1] = 2 * (sizes[-1] - 1) + case["odd"]
    # NumPy has no n-D Hermitian transforms, but they are its real ones in the other direction.
    opposite = {"backward": "forward", "forward": "backward", "ortho": "ortho"}[norm]
    if family == "hfft":
        return np.fft.irfftn(x.conj(), sizes, axes, opposite)
    if family == "ihfft":
        return np.fft.rfftn(x, sizes, axes, opposite).conj()
    return getattr(np.fft, f"{family}n")(x, sizes, axes, norm)


def assert_same_in_double(ours, theirs):
    assert ours.shape == theirs.shape
    assert np.abs(ours.numpy() - theirs).max() < 1e-13 * np.abs(theirs).max()


def test_every_transform_of_torch_fft_is_covered():
    helpers = {"fftfreq", "rfftfreq", "fftshift", "ifftshift"}
    assert {name for name in dir(torch.fft) if "fft" in name and name[0] != "_"} - helpers == set(
        TRANSFORMS
    )


@pytest.mark.parametrize("op", TRANSFORMS)
def test_the_reference_agrees_with_numpy_and_correct_results_pass(op, check):
    for case in draw_cases(op, 20):
        workload = fft(**case)
        assert_same_in_double(workload.reference(), with_numpy(case, workload.inputs["x"].numpy()))
        assert check(workload) < 1e-5


@pytest.mark.parametrize("size", [1, 2, 37, 251, 257, 37 * 41, 2 * 4099, 257 * 263, 65_537, 2**17])
def test_the_reference_needs_no_torch_fft_for_primes_and_long_signals(size, monkeypatch):
    workload = fft("fft", "complex128", [size], "cpu")
    monkeypatch.setattr(torch, "fft", None)
    assert_same_in_double(workload.reference(), np.fft.fft(workload.inputs["x"].numpy()))


@pytest.mark.parametrize(
    ("op", "dtype", "size"),
    [("rfft", "float64", 4 * 149), ("fft", "complex128", 4 * 4649), ("fft", "complex64", 19_870)],
)
def test_the_sizes_at_which_mkl_loses_digits_on_intel_are_not_wrong(op, dtype, size, check):
    assert check(fft(op, dtype, [size], "cpu")) < 1e-4


def test_only_a_size_with_a_large_prime_factor_may_lose_digits(check):
    def lose_digits(result):
        return result * (1 + 8e-13)

    assert check(fft("fft", "complex128", [4 * 4649], "cpu"), lose_digits) > 3e-13
    with pytest.raises(Wrong):
        check(fft("fft", "complex128", [2 * 7 * 11 * 13 * 9], "cpu"), lose_digits)
    assert fft("fft", "complex64", [2 * 1_000_003], "cpu").tolerance == 1e-3


def spoil_one_element(result):
    result = result.resolve_conj().contiguous()
    result.view(-1)[result.numel() // 3] += 0.01 * result.abs().max()
    return result


@pytest.mark.parametrize("op", TRANSFORMS)
def test_planted_faults_are_wrong(op, check):
    for case in draw_cases(op, 5):
        workload = fft(**case)
        with pytest.raises(Wrong):
            check(workload, spoil_one_element)
        result = workload.call()
        if result.is_complex() and result.imag.any():
            with pytest.raises(Wrong):
                check(workload, torch.conj_physical)
        other = fft(**case | {"norm": "forward" if case["norm"] == "ortho" else "ortho"})
        other.inputs["x"].copy_(workload.inputs["x"])
        with pytest.raises(Wrong):
            check(workload, lambda _, other=other: other.call())


@pytest.mark.parametrize(("op", "inverse"), [("irfftn", "rfftn"), ("hfftn", "ihfftn")])
@pytest.mark.parametrize("dim", [None, [0], [0, 2], [2, 1]])
@pytest.mark.parametrize("odd", [False, True])
def test_complex_to_real_input_is_hermitian_in_the_requested_layout(op, inverse, dim, odd):
    workload = fft(op=op, dtype="complex128", x=LAYOUT, dim=dim, odd=odd, device="cpu")
    spectrum = workload.inputs["x"]
    assert (spectrum.shape, spectrum.stride()) == ((6, 10, 9), (20, 2, 120))
    # Only a Hermitian spectrum survives the round trip.
    torch.testing.assert_close(getattr(torch.fft, inverse)(workload.call(), dim=dim), spectrum)


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize("x", [[1000], {"shape": [3, 257], "steps": [1, 2], "order": [1, 0]}])
@pytest.mark.parametrize(
    "options", [{"n_fft": 64}, {"n_fft": 101, "hop_length": 7, "norm": "ortho"}, {"n_fft": 512}]
)
def test_stft_is_checked_against_frames_that_numpy_agrees_with(dtype, x, options, check):
    workload = fft("stft", dtype, x, "cpu", **options)
    n_fft = options["n_fft"]
    signal = workload.inputs["x"].numpy().astype(np.complex128)
    padded = np.pad(signal, [(0, 0)] * (signal.ndim - 1) + [(n_fft // 2,) * 2], mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, n_fft, axis=-1)
    frames = frames[..., :: options.get("hop_length", n_fft // 4), :]
    spectra = np.fft.fft(frames * workload.inputs["window"].numpy(), norm=options.get("norm"))
    kept = n_fft if dtype == "complex64" else n_fft // 2 + 1
    assert_same_in_double(workload.reference(), spectra[..., :kept].swapaxes(-1, -2))
    assert check(workload) < 1e-5
    assert workload.counters["elements"] == frames.size


def test_counters_describe_the_whole_signal():
    assert fft("fft", "complex64", [3, 8], "cpu").counters == {"elements": 24, "flop": 5 * 24 * 3}
    assert fft("irfft", "complex64", [3, 5], "cpu").counters == {"elements": 24, "flop": 180}


@pytest.mark.parametrize(
    ("op", "dtype"),
    [
        ("fft", "float16"),
        ("ifft2", "complex32"),
        ("irfftn", "complex32"),
        ("rfft", "bfloat16"),
        ("stft", "float16"),
        ("stft", "complex32"),
    ],
)
def test_half_precision_on_the_cpu_is_skipped_with_the_reason(op, dtype):
    with pytest.raises(Skip, match=r"Half|bfloat16"):
        fft(op, dtype, [16, 16], "cpu", n_fft=8 if op == "stft" else None).call()


def test_a_limit_of_cufft_is_a_skip_and_its_failure_is_not():
    skip_if_refused(RuntimeError("cuFFT error: CUFFT_INTERNAL_ERROR"), "cuda")
    limit = "cuFFT only supports dimensions whose sizes are powers of two when computing in half"
    with pytest.raises(Skip, match="powers of two"):
        skip_if_refused(RuntimeError(limit), "cuda")


@pytest.mark.skipif(not torch.cuda.is_available() or torch.version.hip, reason="needs cuFFT")
def test_cufft_runs_half_precision_only_at_powers_of_two(check):
    assert check(fft("rfft", "float16", [8, 128], "cuda")) < 1e-2
    with pytest.raises(Skip, match="powers of two"):
        fft("rfft", "float16", [8, 96], "cuda").call()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"op": "rffn"}, "did you mean `rfftn`"),
        ({"dim": [2]}, "distinct axes of the 2-D"),
        ({"dim": [1, -1]}, "distinct axes"),
        ({"dim": []}, "distinct axes"),
        ({"op": "fft", "dim": [0, 1]}, "1-D transform takes 1"),
        ({"op": "fft2", "x": [8]}, "distinct axes of the 1-D"),
        ({"op": "rfft", "dtype": "complex32"}, "takes a real"),
        ({"op": "irfft"}, "takes a complex"),
        ({"op": "irfft", "dtype": "complex64", "x": [1]}, "longer than 1"),
        ({"dtype": "int32"}, "would cast int32"),
        ({"x": [0, 4]}, "no elements"),
        ({"norm": "orthogonal"}, "did you mean `ortho`"),
        ({"odd": True}, "`odd` is for"),
        ({"n_fft": 4}, "are for stft"),
        ({"op": "stft"}, "needs `n_fft`"),
        ({"op": "stft", "n_fft": 64}, "time over"),
        ({"op": "stft", "n_fft": 4, "dim": 0}, "no `dim`"),
    ],
)
def test_a_mistake_in_the_spec_is_an_error_even_where_the_dtype_would_be_skipped(mistake, message):
    with pytest.raises(ValueError, match=message):
        fft(**{"op": "fftn", "dtype": "float16", "x": [8, 8], "device": "cpu"} | mistake)


@pytest.mark.parametrize("kernel", ["c2c", "r2c"])
def test_both_ways_to_the_fftn_of_real_input_are_right(kernel, check):
    for case in draw_cases("rfftn", 40):
        workload = fft_r2c(case["x"], kernel, "cpu", case["dtype"], case["dim"])
        assert workload.inputs["x"].stride() == make_tensor(case["x"]).stride()
        assert check(workload) < 1e-5


@pytest.mark.parametrize("kernel", ["c2c", "r2c"])
def test_each_way_runs_only_the_kernel_that_it_names(kernel):
    workload = fft_r2c([8, 6], kernel, "cpu")
    with torch.autograd.profiler.profile() as profile:
        workload.call()
    names = {event.name for event in profile.function_events if "::_fft_" in event.name}
    assert names == {f"aten::_fft_{kernel}"}
