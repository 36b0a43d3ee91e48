"""A glimpse as one kernel gives what the modules give, or leaves it to them."""

from copy import deepcopy

import pytest
import torch
from helpers import close
from torch import nn
from torch.nn.utils.parametrize import register_parametrization

from saccade_nb import Reader, create_model, load_model, sample_picture
from saccade_nb.ssm import Mamba2, use_backend
from saccade_nb.ssm.backends._glimpse import Packed

CAT = sample_picture("cat")
PLACES = [(0, 0), (33.3, 71.9), (150, 20), (100, 100), (5, 140), (60.5, 60.5)]
ODD = {"dim": 18, "depth": 2, "d_state": 5, "headdim": 9, "patch_size": 3, "move_dim": 12}


def read(model, source=CAT, midway=None, levels=(None,) * 6):
    reader = Reader(model, source, size=57)
    for step, (place, level) in enumerate(zip(PLACES, levels)):
        if step == 3 and midway:
            midway(model)
        reader.look(*place, level=level)
    return reader


def same_as_the_modules(model, **options):
    twin, ours = deepcopy(model), read(model, **options)
    with use_backend("reference"):
        theirs = read(twin, **options)
    close(ours.result().history, theirs.result().history)
    assert torch.equal(ours.result().boxes, theirs.result().boxes)
    assert not isinstance(theirs._stream.state, Packed)
    return isinstance(ours._stream.state, Packed)


@pytest.mark.parametrize("name", ["mambaeye_micro.fashion", "mambaeye_micro.imagenette"])
def test_the_trained_models(name):
    assert same_as_the_modules(load_model(name))
    assert same_as_the_modules(load_model(name), source=torch.rand(3, 151, 400))


def test_the_fovea_at_every_level():
    assert same_as_the_modules(load_model("fovea_micro.imagenette"), levels=[0, 2, 2, 1, 2, 2])


@pytest.mark.parametrize("more", [{"d_conv": 1}, {"d_conv": 2, "whiten": False}, {"expand": 1}])
def test_odd_sizes(more):
    assert same_as_the_modules(create_model("mambaeye_micro", num_classes=3, **ODD | more).eval())


def test_a_layer_with_groups_is_left_to_the_modules():
    sizes = ODD | {"mixer": lambda dim: Mamba2(dim, 5, headdim=9, ngroups=2)}
    assert not same_as_the_modules(create_model("mambaeye_micro", num_classes=3, **sizes).eval())


def mixer(model):
    return model.mamba2_net.layers[1].mixer


def with_a_bias(model):
    mixer(model).out_proj.bias = nn.Parameter(torch.arange(18.0))


def patched(model):
    plain = mixer(model).norm.forward
    mixer(model).norm.forward = lambda x: -plain(x)


CHANGES = {
    "in place": (lambda m: mixer(m).D.data.mul_(-3), True),
    "new data": (lambda m: setattr(mixer(m).D, "data", -3 * mixer(m).D.data), True),
    "new weight": (lambda m: setattr(mixer(m), "D", nn.Parameter(-3 * mixer(m).D.data)), True),
    "bias": (with_a_bias, False),
    "patch": (patched, False),
    "hook": (lambda m: mixer(m).in_proj.register_forward_hook(lambda *a: -a[2]), False),
    "swap": (lambda m: setattr(mixer(m), "norm", nn.Tanh()), False),
    "append": (lambda m: m.classification_head.append(nn.Tanh()), False),
    "parametrize": (
        lambda m: register_parametrization(mixer(m), "D", nn.Tanh()),
        False,
    ),
    "double": (lambda m: m.double(), False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_in_mid_stream_is_noticed(change):
    midway, still_fused = CHANGES[change]
    model = create_model("mambaeye_micro", num_classes=3, **ODD).eval()
    assert same_as_the_modules(model, midway=midway) == still_fused


def test_a_deep_copy_reads_its_own_weights():
    reader = read(model := load_model("mambaeye_micro.imagenette"))
    expected, twin = reader.fork().look(9, 9), deepcopy(reader)
    model.init_fc[0].weight.data.zero_()
    close(twin.look(9, 9), expected)
