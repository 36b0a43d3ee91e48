import copy
import os
import subprocess
import sys
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from helpers import close
from hypothesis import given
from hypothesis import strategies as st

from saccade_nb import Recipe, create_model, list_models
from saccade_nb.frequency.plain import BiMamba
from saccade_nb.ssm import Mamba, Mamba2, use_backend
from saccade_nb.ssm.family import Mamba3
from saccade_nb.ssm.stack import Stack
from saccade_nb.training.optimizers import make_optimizers

LAYERS = {"mamba": partial(Mamba, 16, 4), "mamba2": partial(Mamba2, 16, 4, headdim=8, chunk_size=8)}


@pytest.fixture(params=["torch", "numba"])
def each_backend(request):
    with use_backend(request.param):
        yield


every_layer = pytest.mark.parametrize("make", LAYERS.values(), ids=LAYERS)


@every_layer
@pytest.mark.parametrize("backend", ["reference", "torch", "numba"])
@given(pieces=st.lists(st.one_of(st.integers(1, 3), st.integers(1, 40)), min_size=2, max_size=6))
def test_a_sequence_split_anywhere_equals_one_pass(make, backend, pieces):
    torch.manual_seed(0)
    stack, x = Stack(16, 2, partial(make, dt_min=0.1, dt_max=0.5)), torch.randn(2, sum(pieces), 16)
    state, outputs, shapes = None, [], set()
    with use_backend(backend), torch.no_grad():
        for piece in x.split(pieces, dim=1):
            y, state = stack.step(piece, state)
            outputs.append(y)
            shapes.add(tuple(part.untyped_storage().nbytes() for layer in state for part in layer))
        close(torch.cat(outputs, 1), stack(x), 1e-5)
    assert len(shapes) == 1


@every_layer
def test_a_sample_alone_equals_itself_in_a_batch(make, each_backend):
    layer, x = make(), torch.randn(4, 37, 16) * torch.tensor([1, 100, 0.01, 1])[:, None, None]
    close(layer(x[3:]), layer(x)[3:], 1e-5)


@every_layer
def test_layers_are_causal(make, each_backend):
    layer, x = make(), torch.randn(1, 40, 16)
    before, after = layer(x), layer(x + (torch.arange(40) == 21)[:, None])
    assert torch.equal(before[:, :21], after[:, :21])
    assert (before[:, 21:] != after[:, 21:]).any(-1).all()


@pytest.mark.parametrize("d_conv", [1, 2, 5])
@pytest.mark.parametrize("kind", [Mamba, partial(Mamba2, headdim=7)])
def test_odd_widths_and_strides(kind, d_conv, each_backend):
    layer, x = kind(7, d_state=3, d_conv=d_conv, expand=3), torch.randn(2, 7, 19).mT
    first, state = layer.step(x[:, :1])
    close(torch.cat([first, layer.step(x[:, 1:], state)[0]], 1), layer(x.contiguous()), 1e-5)


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"headdim=64 does not divide .* 100: try headdim=50"):
        Mamba2(50)
    with pytest.raises(ValueError, match="d_state is 0"):
        Mamba(8, d_state=0)
    with pytest.raises(ValueError, match=r"\(5, 8\).*d_model=8"):
        Mamba(8)(torch.zeros(5, 8))
    layer = Mamba(8)
    with pytest.raises(ValueError, match="batch of 1, but x has 2"):
        layer.step(torch.zeros(2, 1, 8), layer.step(torch.zeros(1, 1, 8))[1])


def dt_biases(model):
    return [
        p
        for name, p in model.named_parameters()
        if name.endswith(("dt_bias", "dt_proj.bias", "dt_proj_b.bias"))
    ]


@pytest.mark.parametrize(
    "name", [n for n in list_models() if not n.startswith(("causal", "vit", "saccade_tiny"))]
)
def test_finished_models_keep_their_step_sizes(name):
    pyramid = "globalmamba" in name.replace("globalmamba_plain", "") or "vmamba" in name
    model = create_model(name, **{"depths": [1, 1, 1, 1]} if pyramid else {"depth": 2})
    steps = F.softplus(torch.cat(dt_biases(model)))
    assert 0.00099 < steps.min() < 0.01 < steps.max() < 0.1001


def through_the_meta_device(make):
    with torch.device("meta"):
        layer = make()
    layer.to_empty(device="cpu").load_state_dict(make().state_dict())
    return layer


@pytest.mark.parametrize("make", [*LAYERS.values(), partial(BiMamba, 16), partial(Mamba3, 16)])
@pytest.mark.parametrize(
    "build", [lambda make: make(), lambda make: copy.deepcopy(make()), through_the_meta_device]
)
def test_code_written_for_mamba_ssm_spares_the_dynamics(make, build):
    layer = build(make)
    for name, weight in layer.named_parameters():
        if name.endswith("bias") and not getattr(weight, "_no_reinit", False):
            torch.nn.init.zeros_(weight)
    assert F.softplus(torch.cat(dt_biases(layer))).max() < 0.1001
    assert not layer.conv1d.bias.any()
    spared = {name for name, w in layer.named_parameters() if hasattr(w, "_no_weight_decay")}
    assert spared == {"A_log", "A_b_log", "D", "D_b", "dt_bias"} & set(layer.state_dict())


def test_upstream_initialisation():
    one, two = Mamba(64), Mamba2(256, headdim=4)
    close(one.A_log.exp(), torch.arange(1.0, 17).expand(128, 16))
    assert 0.45 < one.dt_proj.weight.abs().max() <= one.dt_rank**-0.5 == 0.5
    assert 1 <= two.A_log.exp().min() < 2 and 15 < two.A_log.exp().max() <= 16
    assert (one.D == 1).all() and (two.D == 1).all()
    deep = Stack(64, 16, partial(Mamba, 64)).layers[0].mixer
    close(deep.out_proj.weight.std(), one.out_proj.weight.std() / 4, 0.05)


@every_layer
@pytest.mark.parametrize("kind", ["adamw", "muon"])
def test_weight_decay_spares_the_dynamics_even_after_a_copy(make, kind):
    original = make()
    layer = copy.deepcopy(original)
    for weight in layer.parameters():
        weight.grad = torch.zeros_like(weight)
    for optimizer in make_optimizers(layer, Recipe(optimizer=kind, lr=0.1, weight_decay=0.5)):
        optimizer.step()
    for before, after in zip(*([m.A_log, m.D, *dt_biases(m)] for m in (original, layer))):
        assert torch.equal(before, after)
    close(layer.in_proj.weight, 0.95 * original.in_proj.weight)


@every_layer
def test_48_layers_under_bfloat16(make, each_backend):
    stack, x, streams = Stack(16, 48, make), torch.randn(1, 40, 16), []
    stack.layers[-1].norm.register_forward_pre_hook(lambda _, args: streams.append(args[0].dtype))
    with torch.autocast("cpu", torch.bfloat16):
        y, (_, state) = stack(x.bfloat16()), stack.step(x.bfloat16())
    y.square().mean().backward()
    assert set(streams) == {torch.float32} and {layer.ssm.dtype for layer in state} == {
        torch.float32
    }
    assert all(weight.grad.isfinite().all() for weight in stack.parameters())
    close(y, stack(x), 0.1)


@every_layer
def test_a_stack_converted_to_bfloat16_runs(make, each_backend):
    stack, x = Stack(16, 2, make), torch.randn(1, 20, 16)
    expected = stack(x)
    close(stack.bfloat16()(x.bfloat16()), expected, 0.1)


@every_layer
@pytest.mark.parametrize(
    "compiler", ["aot_eager", pytest.param("inductor", marks=pytest.mark.full)]
)
def test_compiled_equals_eager_at_two_lengths(make, compiler, each_backend):
    torch.compiler.reset()
    layer = make()
    compiled = torch.compile(layer, backend=compiler, fullgraph=True)
    for time in [5, 11]:
        x = torch.randn(2, time, 16, requires_grad=True)
        ours, eager = compiled(x), layer(x)
        close(ours, eager)
        close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (ours, eager)))


def test_a_cpu_never_imports_an_installed_mamba_ssm(tmp_path):
    (tmp_path / "mamba_ssm.py").write_text("print('imported'); raise RuntimeError('no CUDA')")
    code = "from saccade_nb import *; m = 'mambaeye_micro.fashion';"
    code += "print(predict(m, sample_picture('bag')).label)"
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == "Bag\n"
