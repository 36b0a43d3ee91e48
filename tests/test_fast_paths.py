"""Whatever a PyTorch user does to a model, every back end gives the plain result or a clear error.

The plain result is the reference back end's, which fuses nothing. Each treatment also checks by
itself that it took effect, so that a mistake common to all back ends is caught too.
"""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import product

import pytest
import torch
from helpers import close
from torch import nn
from torch.autograd import forward_ad
from torch.nn.utils import parametrize, prune

from saccade_nb import create_model, list_models
from saccade_nb.eye._base import GlimpseModel
from saccade_nb.ssm.backends import RMSNorm, use_backend
from saccade_nb.ssm.backends._dispatch import BACKENDS

EYE = {"dim": 8, "depth": 1, "headdim": 4, "d_state": 2, "patch_size": 2, "move_dim": 4}
PLAIN = {"dim": 8, "depth": 1, "img_size": 8, "patch_size": 4, "bands": 2}
PYRAMID = {"dim": 8, "depths": (1, 1, 1, 1), "bands": 2}
FAMILIES = {
    "mambaeye": EYE,
    "fovea": EYE | {"whiten": False},
    "saccade": {"dim": 8, "depth": 1, "headdim": 4, "d_state": 2, "width": 2, "patch_size": 16},
    "globalmamba_plain": PLAIN | {"d_state": 2},
    "globalmamba": PYRAMID,
    "causal_plain": PLAIN | {"headdim": 4},
    "causal_pyramid": PYRAMID | {"headdim": 4, "window": 2},
    "vitmamba": {"dim": 8, "depth": 2, "img_size": 8, "patch_size": 4},
    "upernet_globalmamba": PYRAMID | {"width": 8},
    "maskrcnn_globalmamba": PYRAMID | {"width": 4},
}
ON_A_CPU = [name for name, backend in BACKENDS.items() if backend.kernels_for in (None, "cpu")]


class Subject(nn.Module):
    """A small model of one family, as a function of one tensor."""

    def __init__(self, family):
        super().__init__()
        torch.manual_seed(0)
        model = create_model(f"{family}_micro", num_classes=3, **FAMILIES[family])
        if family.startswith(("upernet", "maskrcnn")):  # their heads are PyTorch's own layers
            model = (
                model.backbone if family.startswith("upernet") else model.detector.backbone.trunk
            )
        self.glimpses, self.model = isinstance(model, GlimpseModel), model
        self.x = torch.randn(2, 5, 16) if self.glimpses else torch.randn(2, 3, 12, 8)
        self.chooses = family == "saccade"
        self.eval()

    def forward(self, x):
        if self.chooses:  # both of its heads, on five glances
            patches, moves = x.repeat(1, 1, 48), 1 + 0 * x[..., :5]
            logits, state = self.model.step(patches, moves)
            return torch.cat([logits, self.model.scores(state)], -1)
        y = self.model(x[..., :12], x[..., 12:]) if self.glimpses else self.model(x)
        return torch.cat([each.flatten(1) for each in y], 1) if isinstance(y, list) else y

    def parts(self, leaves):
        """The names of the modules that a forward pass calls: the leaves, or else the others."""
        skipped = (nn.ModuleList, nn.Identity)
        return [
            f"model.{name}"
            for name, part in self.model.named_modules()
            if name not in ("", "pyramid")
            and not isinstance(part, skipped)
            and leaves == (not list(part.children()))
        ]


def energy(y):
    return (y * torch.arange(y.numel()).view(y.shape).cos()).sin().sum()


def with_gains(treat, subject, leaves=True):
    """`treat` makes a part multiply its output by a gain. Every gain must reach the result."""
    gains = {}
    for name in reversed(subject.parts(leaves)):
        gain = torch.tensor(1.1, requires_grad=True)
        if treat(subject, name, gain) is not False:
            gains[name] = gain
    y = subject(subject.x)
    found = torch.autograd.grad(energy(y), list(gains.values()), allow_unused=True)
    assert [name for name, each in zip(gains, found) if each is None] == []
    return [y, torch.stack(found)]


class Scaled(nn.Module):
    def __init__(self, base, gain):
        super().__init__()
        self.base, self.gain = base, gain

    def forward(self, *inputs, **options):
        return self.base(*inputs, **options) * self.gain


class Adapter(Scaled):
    """It shows its base's weights, as peft's layers do."""

    weight = property(lambda self: self.base.weight)
    bias = property(lambda self: self.base.bias)


def wrap(kind, subject, name, gain):
    subject.set_submodule(name, kind(subject.get_submodule(name), gain))


def hook(subject, name, gain):
    subject.get_submodule(name).register_forward_hook(lambda _, inputs, y: y * gain)


def pre_hook(subject, name, gain):
    subject.get_submodule(name).register_forward_pre_hook(lambda _, xs: (xs[0] * gain, *xs[1:]))


def patch_forward(subject, name, gain):
    part = subject.get_submodule(name)
    part.forward = Scaled(part.forward, gain).forward


def subclass(subject, name, gain):
    part = subject.get_submodule(name)
    base = type(part)
    changed = {"forward": lambda *inputs, **options: base.forward(*inputs, **options) * gain}
    part.__class__ = type("Mine", (base,), changed)


def parametrized(subject, name, gain):
    part = subject.get_submodule(name)
    if not hasattr(part, "weight"):
        return False
    parametrize.register_parametrization(part, "weight", Scaled(nn.Identity(), gain))


def pruned(subject):
    """Pruning works out the weight in a hook, so a kernel that skipped it would use an old one."""
    for part in subject.modules():
        if hasattr(part, "weight"):
            prune.random_unstructured(part, "weight", 0.2)
            part.weight_orig.data *= 1.5
    return [subject(subject.x)]


def hooked_everywhere(subject):
    called = set()
    with nn.modules.module.register_module_forward_hook(lambda part, *_: called.add(part)):
        y = subject(subject.x)
    assert [name for name in subject.parts(True) if subject.get_submodule(name) not in called] == []
    return [y]


def backward_hooks(subject):
    called, names = set(), subject.parts(True)
    for name in names:
        part = subject.get_submodule(name)
        part.register_full_backward_hook(lambda *_, name=name: called.add(name))
    (slope,) = torch.autograd.grad(energy(subject(subject.x.requires_grad_())), subject.x)
    assert called == set(names)
    return [slope]


def replaced(subject):
    """Other norms, convolutions that reach further or mix channels, and no biases."""
    for name, part in list(subject.named_modules()):
        if isinstance(part, RMSNorm):
            subject.set_submodule(name, nn.LayerNorm(len(part.weight)))
        elif isinstance(part, nn.Conv1d):
            width, dilated = part.in_channels, name.endswith("_b")
            conv = nn.Conv1d(width, width, 3, dilation=1 + dilated, groups=width if dilated else 1)
            subject.set_submodule(name, conv)
        elif isinstance(part, nn.Linear):
            subject.set_submodule(name, nn.Linear(part.in_features, part.out_features, bias=False))
    return [subject(subject.x)]


def second_derivative(subject):
    x = subject.x.requires_grad_()
    (slope,) = torch.autograd.grad(energy(subject(x)), x, create_graph=True)
    found = torch.autograd.grad(slope.square().sum(), [x, *subject.parameters()])
    return [slope, torch.cat([each.flatten() for each in found])]


def _slope(subject):
    x = subject.x.clone().requires_grad_()
    return torch.autograd.grad(energy(subject(x)), x)[0]


def forward_mode(subject):
    slope = _slope(subject)
    with forward_ad.dual_level():
        change = forward_ad.unpack_dual(energy(subject(forward_ad.make_dual(subject.x, slope))))[1]
    close(change, slope.square().sum(), 1e-3)
    return [change]


def torch_func(subject):
    subject.model.apply(lambda part: setattr(part, "grad_checkpointing", True))
    slope = torch.func.grad(lambda x: energy(subject(x)))(subject.x)
    each = torch.func.vmap(subject)(subject.x[:, None])
    close(slope, _slope(subject), 1e-3)
    close(each[:, 0], subject(subject.x))
    return [slope, each]


def batched_gradients(subject):
    y = subject(subject.x.requires_grad_())
    rows = torch.randn(2, *y.shape)
    grad = partial(torch.autograd.grad, y, subject.x, retain_graph=True)
    (together,) = grad(rows, is_grads_batched=True)
    close(together, torch.stack([grad(row)[0] for row in rows]), 1e-3)
    return [together]


@torch.jit.optimized_execution(False)  # optimising the graph would take longer than all the rest
def traced(subject):
    trace = torch.jit.trace(subject, subject.x, check_trace=False)
    other = torch.randn_like(subject.x)
    close(trace(other), subject(other))
    close(trace(other[:1]), subject(other[:1]))
    with pytest.raises(RuntimeError):
        trace(torch.cat([other, other], -2))
    return [trace(other)]


def cast(dtype, subject):
    expected = subject(subject.x)
    y = subject.to(dtype)(subject.x.to(dtype))
    assert y.dtype == dtype
    close(y, expected, {torch.float64: 1e-4, torch.float16: 0.03, torch.bfloat16: 0.2}[dtype])
    energy(y).backward()
    assert all(weight.grad.isfinite().all() for weight in subject.parameters())
    return [expected]


def shared_between_threads(subject):
    def run(job):
        with use_backend(job[0]), torch.inference_mode():
            return subject(subject.x * job[1])

    jobs = [(name, scale) for scale in (1, -2) for name in ON_A_CPU]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(run, jobs))
    for found, job in zip(together, jobs):
        close(found, run(job), 1e-5)
    return together


TREATMENTS = {
    "wrap": partial(with_gains, partial(wrap, Scaled)),
    "wrap larger parts": partial(with_gains, partial(wrap, Scaled), leaves=False),
    "adapter": partial(with_gains, partial(wrap, Adapter)),
    "hook": partial(with_gains, hook),
    "hook larger parts": partial(with_gains, hook, leaves=False),
    "pre-hook": partial(with_gains, pre_hook),
    "patch forward": partial(with_gains, patch_forward),
    "subclass": partial(with_gains, subclass),
    "parametrize": partial(with_gains, parametrized),
    "prune": pruned,
    "global hook": hooked_everywhere,
    "backward hook": backward_hooks,
    "replace": replaced,
    "second derivative": second_derivative,
    "forward mode": forward_mode,
    "torch.func": torch_func,
    "batched gradients": batched_gradients,
    "trace": traced,
    "float64": partial(cast, torch.float64),
    "float16": partial(cast, torch.float16),
    "bfloat16": partial(cast, torch.bfloat16),
    "threads": shared_between_threads,
}
BEYOND_FUSED_ATTENTION = ["second derivative", "forward mode"]
BEYOND_KERNELS = ["forward mode", "torch.func", "trace"]


@cache
def outcome(treatment, family, backend):
    with use_backend(backend), warnings.catch_warnings(action="ignore"):
        return [each.detach() for each in TREATMENTS[treatment](Subject(family))]


def test_every_family_is_here():
    aliases = {"vim", "vmamba", "upernet_vmamba", "maskrcnn_vmamba"}  # the same classes, one band
    assert {name.rpartition("_")[0] for name in list_models()} == {*FAMILIES, *aliases}


@pytest.mark.parametrize("backend", [name for name in ON_A_CPU if name != "reference"])
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("treatment", TREATMENTS)
def test_the_plain_result_or_a_clear_error(treatment, family, backend):
    if family == "causal_plain" and treatment in BEYOND_FUSED_ATTENTION:
        with pytest.raises(RuntimeError, match="scaled_dot_product"):  # PyTorch's own refusal
            outcome(treatment, family, backend)
        return
    if BACKENDS[backend].kernels_for and treatment in BEYOND_KERNELS:
        if not family.startswith("causal"):  # which has no scan
            with pytest.raises(ValueError, match=f"{backend!r} cannot be used.*'torch' works"):
                outcome(treatment, family, backend)
        backend = "auto"
    expected = outcome(treatment, family, "reference")
    for found, plain in zip(outcome(treatment, family, backend), expected, strict=True):
        close(found, plain, 2e-3)


# The interpreter is slow. The pyramid's kernel is given no modules, and has tests of its own.
FOR_TRITON = list(product(TREATMENTS.keys() - {"threads"}, ["mambaeye", "globalmamba_plain"]))


@pytest.mark.full
@pytest.mark.skipif(os.environ.get("TRITON_INTERPRET") != "1", reason="needs the interpreter")
@pytest.mark.parametrize(("treatment", "family"), sorted(FOR_TRITON))
def test_the_gpu_kernels_too(treatment, family):
    if treatment == "float64":
        with pytest.raises(ValueError, match="do not take float64"):
            outcome(treatment, family, "triton")
    else:
        test_the_plain_result_or_a_clear_error(treatment, family, "triton")
