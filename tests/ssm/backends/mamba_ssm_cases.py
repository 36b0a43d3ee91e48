"""Our adapter on mamba-ssm's own code. test_mamba_ssm.py runs this file in a process of its own.

With TRITON_INTERPRET=1 its Triton kernels run on the CPU, and otherwise on a GPU. Where its CUDA
extension was not built, mamba-ssm's reference function stands in for the Mamba-1 kernel.
"""

import contextlib
import os
import sys
from functools import partial
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

import pytest
import torch
from helpers import GOLDEN, close, golden, weights_of
from test_scans import make_inputs, with_gradients

from saccade_nb import load_model
from saccade_nb.ssm import Mamba, Mamba2, selective_scan, ssd, use_backend
from saccade_nb.ssm.backends import Operation, _dispatch, gated
from saccade_nb.ssm.backends import _mamba_ssm as adapter
from saccade_nb.ssm.backends._trial import outline
from saccade_nb.tasks.whole_image import normalise

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
DEVICE, TOLERANCE = ("cpu", 1e-4) if INTERPRETED else ("cuda", 1e-2)  # a GPU multiplies in TF32
both_scans = pytest.mark.parametrize("heads", [False, True], ids=["mamba", "mamba2"])


@pytest.fixture(autouse=True, scope="module")
def stand_ins():
    if INTERPRETED:
        torch.cuda.device = lambda device: contextlib.nullcontext()
        torch.cuda.get_device_properties = lambda device: SimpleNamespace(multi_processor_count=1)
    assert callable(adapter._kernel("ssd")), adapter._kernel("ssd")
    if callable(adapter._kernel("selective_scan")):
        return
    with patch.dict(sys.modules, selective_scan_cuda=ModuleType("selective_scan_cuda")):
        interface = adapter._import("mamba_ssm.ops.selective_scan_interface")

    def like_the_kernel(u, delta, A, B, C, return_last_state):
        assert all(
            t.stride(-1) == 1 and t.dtype == A.dtype == torch.float32 for t in (u, delta, B, C)
        )
        y, last = interface.selective_scan_ref(u, delta, A, B, C, return_last_state=True)
        return y, last.detach()

    adapter._kernel = {"ssd": adapter._kernel("ssd"), "selective_scan": like_the_kernel}.get


def assert_equals_loop(heads, inputs):
    scan = partial(ssd, chunk_size=16) if heads else selective_scan
    exact = with_gradients(partial(scan, backend="reference"), [t.double() for t in inputs])

    def theirs(*tensors):
        return [t.cpu() for t in scan(*[t.to(DEVICE) for t in tensors], backend="mamba_ssm")]

    for actual, expected in zip(with_gradients(theirs, inputs), exact):
        close(actual, expected, TOLERANCE)


@both_scans
@pytest.mark.parametrize("time", [1, 15, 17, 197])
def test_lengths_with_a_first_state_and_slow_decay(heads, time):
    inputs = make_inputs(heads, time, batch=1 if time > 50 else 2, width=2)
    inputs[2] = inputs[2] * 0.05
    assert_equals_loop(heads, inputs)


@both_scans
def test_no_first_state_and_odd_strides(heads):
    assert_equals_loop(heads, [torch.stack([t, t], -1)[..., 0] for t in make_inputs(heads, 20)[:5]])


@both_scans
def test_strong_decay_mixed_with_tiny_steps(heads):
    inputs = make_inputs(heads, 50, batch=1, width=4)
    inputs[1] = 10 ** torch.empty_like(inputs[1]).uniform_(-5, -1)
    inputs[1][:, ::23], inputs[0][:, ::23] = 1e3, 0
    inputs[2] = -torch.logspace(-2, 4, inputs[2].numel()).view_as(inputs[2])
    assert_equals_loop(heads, inputs)


@both_scans
def test_a_second_derivative_is_refused(heads):
    inputs = [tensor.to(DEVICE).requires_grad_() for tensor in make_inputs(heads, 5)]
    y, _ = (ssd if heads else selective_scan)(*inputs, backend="mamba_ssm")
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.grad(y.sum(), inputs[0], create_graph=True)


def test_it_passes_its_trial_and_forgets_what_that_tuned():
    own = adapter._kernel("ssd").__globals__["_chunk_scan_fwd"].__globals__
    tuned = own["_chunk_scan_fwd_kernel"].cache
    tuned["a key"] = None
    forms = outline(Operation.SSD, [*make_inputs(True, 1, width=1), 64])
    assert (
        _dispatch._tried("mamba_ssm", Operation.SSD, torch.empty(0).to(DEVICE).device, forms)
        is None
    )
    assert not tuned


@both_scans
def test_groups(heads):
    inputs = make_inputs(heads, 20, width=6)
    inputs[3:5] = torch.randn(2, 2, 20, 3, 4)
    assert_equals_loop(heads, inputs)


@pytest.mark.parametrize("groups", [1, 2])
def test_a_layer_hands_over_its_softplus_skip_and_gate(groups, monkeypatch):
    layer, x = Mamba2(8, 4, headdim=4, ngroups=groups).to(DEVICE), torch.randn(1, 19, 8).to(DEVICE)
    kernel, given, found = adapter._kernel("ssd"), [], []
    monkeypatch.setattr(
        adapter, "_kernel", lambda _: lambda *a, **k: given.append(k) or kernel(*a, **k)
    )
    for backend in ["mamba_ssm", "reference"]:
        y = use_backend(backend)(layer)(x)
        found.append([y, *torch.autograd.grad(y.sin().sum(), list(layer.parameters()))])
    for pair in zip(*found):
        close(*pair, 10 * TOLERANCE)
    assert given[-1]["dt_softplus"] and (given[-1]["z"] is None) == (groups == 1)


def test_the_grouped_norm_is_theirs():
    theirs = adapter._import("mamba_ssm.ops.triton.layernorm_gated").rms_norm_ref
    norm, (y, z) = Mamba2(12, 3, headdim=4, ngroups=3).norm, torch.randn(2, 2, 5, 24)
    norm.weight.data.normal_()
    expected = theirs(y, norm.weight, None, z, 1e-5, group_size=8, norm_before_gate=False)
    close(gated(y, z, norm), expected)


@pytest.mark.parametrize(("name", "kind"), [("mamba1_layer", Mamba), ("mamba2_layer", Mamba2)])
def test_golden_layers_whole_and_in_pieces(name, kind):
    data, config = golden(name)
    layer, x = kind(**config).to(DEVICE), data["input.x"].to(DEVICE).requires_grad_()
    layer.load_state_dict(weights_of(data))
    with use_backend("mamba_ssm"):
        first, state = layer.step(x[:, :2])
        y = torch.cat([first, layer.step(x[:, 2:], state)[0]], dim=1).cpu()
    y.backward(data["input.grad_output"])
    close(y, data["expected.output"], TOLERANCE)
    close(x.grad.cpu(), data["expected.grad_input"], TOLERANCE)
    for key, weight in layer.named_parameters():
        close(weight.grad.cpu(), data[f"expected.grad.{key}"], TOLERANCE)


@pytest.mark.parametrize(
    "name", ["mambaeye", "globalmamba_plain", "globalmamba_plain_bidirectional", "vmamba"]
)
def test_golden_models(name):
    data, model = golden(name)[0], load_model(GOLDEN / f"{name}.safetensors").to(DEVICE)
    if name == "mambaeye":
        inputs = [data["expected.patches"][None], data["expected.move_embedding"][None]]
    else:
        inputs = [data["input.x"] if name == "vmamba" else normalise(data["input.image"])[None]]
    with use_backend("mamba_ssm"), torch.no_grad():
        logits = model(*[tensor.to(DEVICE) for tensor in inputs]).cpu()
    close(logits.squeeze(0), data["expected.logits"], TOLERANCE)
