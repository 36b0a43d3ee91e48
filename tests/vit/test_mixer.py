"""The two-way scan equals its definition, in plain PyTorch and in the CPU kernel."""

import pytest
import torch
from torch.testing import assert_close

from saccade_nb.ssm import use_backend
from saccade_nb.ssm.streaming import Cache
from saccade_nb.vit.mixer import ScanMixer, scan_order, two_way_scan

SIZES = [(1, 4, 3), (7, 32, 33), (53, 64, 64), (9, 40, 5), (9, 31, 1), (60, 8, 8, 50.0)]


def inputs(time, width, n, strength=0.3, dtype=torch.float64):
    torch.manual_seed(time)
    x, dt = torch.randn(2, time, 3, width), strength * torch.rand(2, time, 2, 3) + 1e-3
    B, C, state = *torch.rand(2, 2, time, 3, n), torch.rand(2, 2, 3, width + 1, n)
    x, dt, B, C, state = (each.to(dtype).requires_grad_() for each in (x, dt, B, C, state))
    return x, dt, B, C, torch.randperm(time), state


def by_loop(x, dt, B, C, order, state):
    x, states = torch.cat([x, torch.ones_like(x[..., :1])], -1), []
    total = torch.zeros_like(x)
    for way, route in enumerate([order, order.flip(0)]):
        h = state[:, way]
        for t in route:
            h = (-dt[:, t, way, :, None, None]).exp() * h + x[:, t, ..., None] * B[:, t, :, None]
            total[:, t] += (h * C[:, t, :, None]).sum(-1)
        states.append(h)
    return total[..., :-1] / (total[..., -1:] + 1e-9), torch.stack(states, 1)


@pytest.mark.parametrize("backend", ["torch", "numba"])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_values_and_gradients_equal_the_loops(backend, sizes):
    arguments, results = inputs(*sizes), []
    leaves = [each for each in arguments if each.requires_grad]
    for scan in [by_loop, two_way_scan]:
        with use_backend(backend):
            y, state = scan(*arguments)
        results.append([y, state, *torch.autograd.grad(y.sin().sum() + state.cos().sum(), leaves)])
    assert_close(results[1], results[0], atol=1e-7, rtol=1e-7)


def test_the_kernel_runs_and_has_second_derivatives():
    x, dt, B, C, order, state = inputs(3, 2, 2)
    last = two_way_scan(x, dt, B, C, order, state)[1]
    assert "_Scan" in type(last.grad_fn.next_functions[0][0]).__name__
    assert torch.autograd.gradgradcheck(
        lambda *some: two_way_scan(*some[:4], order, some[4]), (x, dt, B, C, state), fast_mode=True
    )


def test_an_order_that_would_overrun_the_kernel_is_refused():
    x, dt, B, C, order, state = inputs(5, 4, 4)
    with pytest.raises((IndexError, RuntimeError)):
        two_way_scan(x, dt, B, C, order + 1, state)


def test_the_class_token_is_read_midway():
    assert scan_order((2, 3), 1, False, "cpu").tolist() == [1, 2, 3, 0, 4, 5, 6]
    assert scan_order((2, 3), 2, True, "cpu").tolist() == [2, 5, 3, 0, 1, 6, 4, 7]


@pytest.mark.parametrize("backend", ["torch", "numba"])
def test_memory_is_linear_in_the_tokens(backend):
    def stored(side):
        sizes = []
        hooks = torch.autograd.graph.saved_tensors_hooks(
            lambda t: sizes.append(t.numel()) or t, lambda t: t
        )
        with hooks, use_backend(backend):
            ScanMixer(16, 2)(torch.randn(1, side * side, 16), (side, side))
        return sum(sizes)

    assert stored(40) < 4.1 * stored(20)


def trained(dim, heads, by_columns=False):
    torch.manual_seed(dim)
    mixer = ScanMixer(dim, heads, by_columns).double()
    for weight in [mixer.W, mixer.conv.weight, *mixer.controls.parameters()]:
        weight.data += 0.3 * torch.randn_like(weight)
    return mixer


@pytest.mark.parametrize(("dim", "heads"), [(6, 2), (128, 2), (120, 3), (33, 1)])
@pytest.mark.parametrize(("grid", "prefix"), [((1, 1), 0), ((3, 5), 1), ((7, 1), 5)], ids=str)
@torch.no_grad()
def test_the_fused_mixer_equals_the_plain_one(dim, heads, grid, prefix, monkeypatch):
    mixer, results = trained(dim, heads, prefix == 1), []
    x = torch.randn(2, prefix + grid[0] * grid[1], dim, dtype=torch.float64)
    for backend in ["torch", "numba"]:
        with use_backend(backend):
            cache = Cache()
            results.append([mixer(x, grid, cache=cache), mixer(-x, grid, cache=cache), cache.state])
        monkeypatch.setattr(torch.nn.Conv2d, "forward", None)  # the kernel does not call it
    assert_close(*results)


@torch.no_grad()
def test_a_changed_convolution_is_called():
    mixer, x = trained(8, 2), torch.randn(1, 7, 8, dtype=torch.float64)
    with mixer.conv.register_forward_hook(lambda *call: 0 * call[2]):
        hooked = mixer(x, (2, 3))
    assert not torch.allclose(hooked, mixer(x, (2, 3)))
    mixer.conv.weight.zero_()
    assert_close(hooked, mixer(x, (2, 3)))
