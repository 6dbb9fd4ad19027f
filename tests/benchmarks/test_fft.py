import pytest
import torch

from sweeps.benchmarks.fft import fft

LAYOUT = {"shape": [6, 10, 9], "steps": [1, 2, 1], "order": [2, 0, 1]}


@pytest.mark.parametrize("dim", [None, [0], [0, 2]])
def test_irfftn_gets_a_hermitian_input_in_the_requested_layout(dim):
    workload = fft(op="irfftn", dtype="complex64", x=LAYOUT, dim=dim, device="cpu")
    spectrum = workload.inputs["x"]
    assert (spectrum.shape, spectrum.stride()) == ((6, 10, 9), (20, 2, 120))
    # Only a Hermitian spectrum survives the round trip.
    torch.testing.assert_close(
        torch.fft.rfftn(workload.call(), dim=dim), spectrum, atol=1e-4, rtol=0
    )
