"""The fused forms run when they may, and never on shapes that a kernel could overrun."""

from dataclasses import replace

import pytest
import torch
from helpers import close
from torch import nn

from saccade_nb.frequency.routes import CrossScan
from saccade_nb.ssm import Mamba, Mamba2, use_backend
from saccade_nb.ssm.backends import Operation, RMSNorm, _dispatch
from saccade_nb.vit import ScanMixer

LAYERS = {
    "mamba": (lambda: Mamba(8, 2), ()),
    "mamba2": (lambda: Mamba2(8, 2, headdim=4, chunk_size=4), ()),
    "routes": (lambda: CrossScan(8), [((2, 3),)]),
}


@pytest.fixture
def called(monkeypatch):
    """Adds the back end "spy", which is numba with a record of the operations that ran."""
    numba, ran = _dispatch.BACKENDS["numba"], set()
    operations = {
        operation: lambda *inputs, key=operation: ran.add(key) or numba.operations[key](*inputs)
        for operation in numba.operations
    }
    monkeypatch.setitem(
        _dispatch.BACKENDS, "spy", replace(numba, name="spy", operations=operations)
    )
    return ran


def test_untouched_layers_are_fused_and_a_hook_unfuses_only_its_own_step(called):
    with use_backend("spy"):
        for make, context in LAYERS.values():
            make()(torch.randn(1, 6, 8), *context)
        for training in [True, False]:
            ScanMixer(8, 2).requires_grad_(training)(torch.randn(1, 6, 8), (2, 3))
        unused = {"SELECTIVE_SCAN", "SSD", "NORM", "GATED_SSD"}
        assert called == {each for each in Operation if each.name not in unused}
        called.clear()
        layer = Mamba(8)
        layer.dt_proj.register_forward_hook(lambda *_: None)
        layer(torch.randn(1, 6, 8))
    assert {each.name for each in called} == {"PROJECT", "CONV_SILU", "SELECTIVE_SCAN", "GATE"}


def result(layer, backend, *inputs):
    try:
        with use_backend(backend):
            return layer(*inputs)
    except (ValueError, RuntimeError):
        return None


@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_weight_of_another_shape_broadcasts_or_fails_as_in_plain_pytorch(name, backend):
    (make, context), x, outcomes = LAYERS[name], torch.randn(1, 6, 8), set()
    for key, weight in make().named_parameters():
        for rows in [1, len(weight) // 2]:
            layer, (owner, _, own) = make(), key.rpartition(".")
            setattr(layer.get_submodule(owner), own, nn.Parameter(weight[:rows].clone()))
            ours, plain = (result(layer, each, x, *context) for each in (backend, "reference"))
            assert (ours is None) == (plain is None), key
            outcomes.add(plain is None)
            if plain is not None:
                close(ours, plain)
    assert True in outcomes


def test_a_norm_of_the_wrong_width_and_a_padded_convolution_are_errors():
    layer, x = Mamba2(8, 2, headdim=4), torch.randn(1, 6, 8)
    layer.norm = RMSNorm(8)
    with pytest.raises(RuntimeError, match="must match"):
        layer(x)
    layer = Mamba(8)
    layer.conv1d = nn.Conv1d(16, 16, 4, padding=3, groups=16)
    with pytest.raises(ValueError, match="must not pad"):
        layer(x)


def test_without_its_convolution_a_layer_still_streams():
    layer, x = Mamba(8), torch.randn(1, 6, 8)
    layer.conv1d = nn.Identity()
    first, state = layer.step(x[:, :2])
    close(torch.cat([first, layer.step(x[:, 2:], state)[0]], 1), layer(x))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["mamba", "mamba2"])
@pytest.mark.parametrize("time", [3, 4])
def test_a_trace_at_another_length_is_right_or_an_error(name, time):
    layer = LAYERS[name][0]()
    trace = torch.jit.trace(layer, torch.randn(1, time, 8), check_trace=False)
    for x in (torch.randn(2, length, 8) for length in (time, 2, 6, 8)):
        found = result(trace, "auto", x)
        if found is not None or x.shape[1] == time:
            close(found, layer(x))
