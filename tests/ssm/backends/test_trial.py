"""A GPU back end is tried on first use, and steps aside with one warning if it fails."""

import sys
import warnings
from dataclasses import replace

import pytest
import torch
from helpers import close

from saccade_nb.frequency.routes import CrossScan
from saccade_nb.ssm import Mamba, Mamba2, use_backend
from saccade_nb.ssm.backends import Operation, _dispatch
from saccade_nb.ssm.backends._numba.backend import NUMBA
from saccade_nb.ssm.backends._torch import ssd_by_matmuls
from saccade_nb.ssm.backends._trial import fault, outline
from saccade_nb.ssm.backends._triton import backend as triton_backend
from saccade_nb.ssm.stack import Stack


@pytest.fixture
def on_trial(monkeypatch):
    """Makes a back end the only one with kernels for the CPU, and treats it as a GPU's."""
    for name, empty in {"_said": set(), "_passed": set(), "_failed": {}}.items():
        monkeypatch.setattr(_dispatch, name, empty)

    def install(backend, **operations):
        operations = backend.operations | {Operation[k]: v for k, v in operations.items()}
        del operations[Operation.PROJECT if backend is NUMBA else Operation.SSD]
        operations.pop(Operation.SSD_WITH_SKIP, None)
        operations.setdefault(Operation.SSD, NUMBA.operations[Operation.SSD])
        changes = {"operations": operations, "kernels_for": "cpu", "needs_trial": True}
        monkeypatch.setitem(_dispatch.BACKENDS, "numba", replace(backend, name="numba", **changes))

    return install


def slope(model, x):
    return torch.autograd.grad(model(x.requires_grad_()).sin().sum(), x)[0]


def fails_to_compile(*arguments):
    raise RuntimeError("Failed to find C compiler")


def wrong_forward(y, z, norm=None):
    return NUMBA.operations[Operation.GATE](y, z, norm).roll(1, 1)


def wrong_backward(y, z, norm=None):
    return NUMBA.operations[Operation.GATE](y, 2 * z - z.detach(), norm)


def not_a_number(y, z, norm=None):
    return NUMBA.operations[Operation.GATE](y, z, norm) * torch.nan


@pytest.mark.parametrize(
    ("gate", "reason"),
    [
        (fails_to_compile, "gate does not run on cpu.*C compiler"),
        (wrong_forward, "gate differs from the reference"),
        (wrong_backward, "gate differs from the reference"),
        (not_a_number, "gate differs from the reference"),
    ],
)
def test_a_failure_is_one_warning_even_inside_a_checkpoint(on_trial, gate, reason):
    on_trial(NUMBA, GATE=gate)
    layers, x = iter([Mamba(8), Mamba2(8, 4, headdim=4)]), torch.randn(2, 5, 8)
    model = Stack(8, 2, lambda: next(layers))
    model.grad_checkpointing = True
    with pytest.warns(UserWarning, match=reason) as said:
        found = [slope(model, x) for _ in range(2)]
    assert len(said) == 1
    close(found[0], use_backend("reference")(slope)(model, x))
    with use_backend("numba"), pytest.raises(ValueError, match=reason):
        model(x)


def test_a_trial_happens_once_and_leaves_no_trace(on_trial):
    lengths = []

    def gate(y, z, norm=None):
        lengths.append(y.shape[1])
        return NUMBA.operations[Operation.GATE](y, z, norm)

    on_trial(NUMBA, GATE=gate)
    layer, x = Mamba(8), torch.randn(2, 5, 8)
    before = torch.get_rng_state()
    with warnings.catch_warnings(action="error"), torch.inference_mode(), torch.autocast("cpu"):
        layer(x), layer(x[:1, :3])
    assert lengths == [35, 5, 3] and torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("sizes", [(1, 16, 4), (8, 64, 64)])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_rounding_is_not_taken_for_a_fault(sizes, dtype):
    heads, width, n = sizes
    x, B = torch.empty(1, 1, heads, width, dtype=dtype), torch.empty(1, 1, n, dtype=dtype)
    forms = outline(
        Operation.SSD, [x, torch.empty(1, 1, heads), torch.empty(heads), B, B, None, 64]
    )
    definition = _dispatch.DEFINITIONS[Operation.SSD]
    assert fault(ssd_by_matmuls, definition, Operation.SSD, x.device, forms) is None


def test_running_out_of_memory_is_not_held_against_a_kernel(on_trial):
    def gate(*arguments):
        raise torch.OutOfMemoryError

    on_trial(NUMBA, GATE=gate)
    with pytest.raises(torch.OutOfMemoryError):
        Mamba(8)(torch.randn(2, 5, 8))
    assert not _dispatch._failed


def test_without_triton_there_is_one_warning(on_trial, monkeypatch):
    on_trial(triton_backend.TRITON)
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, f"{triton_backend.__package__}.scan_kernels", raising=False)
    monkeypatch.setattr(triton_backend, "_import_triton", triton_backend._import_triton.__wrapped__)
    layer, x = Mamba(8), torch.randn(2, 5, 8)
    with pytest.warns(UserWarning, match="Triton is not installed") as said:
        found = layer(x), Mamba2(8, 4, headdim=4)(x)
    assert len(said) == 1 and torch.equal(found[0], use_backend("torch")(layer)(x))


@pytest.mark.full
@pytest.mark.skipif(torch.cuda.is_available(), reason="on a GPU, every test runs the trials")
def test_our_kernels_pass_their_trials_even_from_within_torch_compile(on_trial):
    on_trial(triton_backend.TRITON)
    layer, x = Stack(4, 1, lambda: Mamba(4, 2)), torch.randn(1, 3, 4)
    with warnings.catch_warnings(action="error", category=UserWarning):
        torch.compile(layer, fullgraph=True, backend="aot_eager", dynamic=True)(x)
        with torch.autocast("cpu", torch.float16):
            CrossScan(4)(x, ((1, 3),))
            Mamba2(4, 2, headdim=4)(x), Mamba2(4, 2, headdim=4, ngroups=2)(x)
    tried = {"GATED_SSD", "NORM", "CONV_SILU", "SCAN_WITH_SKIP", "GATE", "ROUTES_WITH_SKIP"}
    assert {key[1].name for key in _dispatch._passed} == tried
