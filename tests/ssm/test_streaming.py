"""A stream gives what one pass would, in constant memory, or says why it cannot."""

from functools import partial

import pytest
import torch
from helpers import close
from torch import nn
from torch.nn.utils import prune

from saccade_nb.frequency.plain import BiMamba
from saccade_nb.ssm import Mamba, Mamba2, use_backend
from saccade_nb.ssm.stack import Stack
from saccade_nb.ssm.streaming import Cache, CannotStream

small = partial(Mamba2, 8, 2, headdim=4)


class OwnStep(nn.Module):
    def forward(self, x):
        return x.cumsum(1)

    def step(self, x, state):
        y = x.cumsum(1) + (state["sum"] if state else 0)
        return y, {"sum": y[:, -1:]}


class OwnCache(nn.Module):
    def forward(self, x, cache=None):
        y = x.cumsum(1)
        if cache is not None:
            y = y if cache.state is None else y + cache.state
            cache.state = y[:, -1:]
        return y


class Doubled(Mamba):
    def forward(self, x, **options):
        return 2 * super().forward(x, **options)


class Adapter(nn.Module):
    def __init__(self, base):
        super().__init__()
        self.base, self.extra = base, nn.Linear(8, 8)

    def forward(self, x, **options):
        return self.base(x, **options) + self.extra(x)


def hooked(module):
    module.register_forward_pre_hook(lambda _, inputs: inputs[0].tanh())
    module.register_forward_hook(lambda _, inputs, y: 3 * y)
    return module


def pruned():
    layer = prune.random_unstructured(small(), "D", 0.5)
    layer.D_orig.data *= 3  # which reaches D only when the layer is called
    return layer


def numbers(state):
    if isinstance(state, torch.Tensor):
        return state.numel()
    return sum(map(numbers, state.values() if isinstance(state, dict) else state))


def assert_streams(stack):
    x, state, outputs, sizes = torch.randn(2, 9, 8), None, [], set()
    for piece in x.split([1, 5, 3], dim=1):
        y, state = stack.step(piece, state)
        outputs.append(y)
        sizes.add(numbers(state))
    close(torch.cat(outputs, 1), stack(x))
    assert len(sizes) == 1


MIXERS = {
    "own step": OwnStep,
    "own cache": OwnCache,
    "own cache, hooked": lambda: hooked(OwnCache()),
    "subclass": partial(Doubled, 8),
    "adapter": lambda: Adapter(small()),
    "hooks": lambda: hooked(small()),
    "pruned": pruned,
}


@pytest.mark.parametrize("make", MIXERS.values(), ids=MIXERS)
def test_a_changed_mixer_streams_in_constant_memory(make):
    assert_streams(Stack(8, 2, make))


def test_so_do_a_changed_block_and_a_hooked_stack():
    stack = hooked(Stack(8, 2, small))
    stack.layers[0], stack.layers[1] = hooked(stack.layers[0]), Adapter(stack.layers[1])
    assert_streams(stack)


def test_a_hook_added_in_mid_stream_sees_only_the_new_piece():
    stack, x, seen = Stack(8, 1, small), torch.randn(1, 7, 8), []
    expected, (_, state) = stack(x), stack.step(x[:, :5])
    stack.layers[0].mixer.register_forward_hook(lambda _, inputs, y: seen.append(y.shape))
    close(stack.step(x[:, 5:], state)[0], expected[:, 5:])
    assert seen == [(1, 2, 8)]


@pytest.mark.parametrize("checkpointing", [False, True])
def test_gradients_flow_through_a_cache(checkpointing):
    stack, x, cache = Stack(8, 2, small), torch.randn(1, 7, 8, requires_grad=True), Cache()
    stack.grad_checkpointing = checkpointing
    last = [stack(piece, cache=cache) for piece in x.split(4, 1)][-1]
    close(*(torch.autograd.grad(y.sin().sum(), x)[0] for y in (last, stack(x)[:, 4:])))


def test_a_step_compiles_as_one_graph():
    stack, x = Stack(8, 1, small), torch.randn(1, 6, 8)
    with use_backend("torch"), torch.no_grad():
        step = torch.compile(stack.step, backend="eager", fullgraph=True)
        close(step(x[:, 3:], stack.step(x[:, :3])[1])[0], stack(x)[:, 3:])


class TakesNoCache(Mamba):
    def forward(self, x):
        return super().forward(x.flip(1))


class DropsIt(Mamba):
    def forward(self, x, **options):
        return super().forward(x)


class UsesItTwice(Mamba):
    def forward(self, x, **options):
        return super().forward(super().forward(x, **options), **options)


class StaleStep(OwnStep):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (nn.Identity, "Identity.forward takes no cache"),
        (partial(BiMamba, 8), "BiMamba"),
        (partial(TakesNoCache, 8), "TakesNoCache.forward takes no cache"),
        (lambda: Adapter(nn.Identity()), "Adapter cannot stream, since Identity.forward"),
        (partial(DropsIt, 8), "0 times"),
        (partial(UsesItTwice, 8), "2 times"),
        (StaleStep, "StaleStep.forward takes no cache"),
        (lambda: hooked(OwnStep()), "hooks, which its step would miss"),
    ],
)
def test_what_cannot_stream_says_why_and_still_reads_a_whole_sequence(make, why):
    stack, x = Stack(8, 1, make), torch.randn(1, 3, 8)
    with pytest.raises(CannotStream, match=why):
        stack.step(x)
    assert stack(x).shape == x.shape


def test_a_state_of_another_depth_and_a_step_that_nothing_would_call_are_refused():
    x = torch.randn(1, 3, 8)
    with pytest.raises(ValueError, match="for 1 layers, not 2"):
        Stack(8, 2, small).step(x, Stack(8, 1, small).step(x)[1])
    with pytest.raises(TypeError, match="Mine overrides step"):
        type("Mine", (Mamba,), {"step": lambda self, x, state: None})
