"""Configurations, mixers of one's own, and saving only what will load as it is."""

from copy import deepcopy
from dataclasses import FrozenInstanceError
from functools import partial

import pytest
import torch
from helpers import close
from torch import nn
from torch.utils.data import TensorDataset

from saccade_nb import (
    ImageTask,
    Model,
    Recipe,
    create_model,
    list_models,
    load_model,
    predict,
    register_model,
    sample_picture,
    save_model,
    train,
)
from saccade_nb.eye import MambaEye
from saccade_nb.frequency.routes import CrossScan
from saccade_nb.ssm import Mamba
from saccade_nb.ssm.stack import Block
from saccade_nb.ssm.streaming import CannotStream
from saccade_nb.tasks.decay import spared_from_decay
from saccade_nb.vit.model import Block as ViTBlock

MICROS = [name for name in list_models() if name.endswith("_micro")]
DENSE = ("upernet", "maskrcnn")
BAG = sample_picture("bag")


class Mean(nn.Module):
    """A layer with no `step`, and with a matrix that must not decay."""

    no_decay = ("table",)

    def __init__(self, dim):
        super().__init__()
        self.out, self.table = nn.Linear(dim, dim), nn.Parameter(torch.ones(1, dim))
        nn.init.constant_(self.out.bias, 0.25)

    def forward(self, x):
        return self.out(x.mean(1, keepdim=True) * self.table + x)


def mixers(model):
    return [block.mixer for block in model.modules() if isinstance(block, Block | ViTBlock)]


@pytest.mark.parametrize("name", MICROS)
def test_a_configuration_is_frozen_and_builds_the_model_again(name):
    model = create_model(name, num_classes=3, dim=64)
    assert create_model(name, **model.config.arguments()).config == model.config
    assert model.config.num_classes == 3 and model.config.arguments()["dim"] == 64
    with pytest.raises(FrozenInstanceError):
        model.config.num_classes = 4


@pytest.mark.parametrize("name", MICROS)
def test_a_mixer_with_no_step_trains_predicts_and_saves_by_name(name, tmp_path):
    register_model("mine", partial(create_model, name, mixer=Mean, dim=8))
    masks = torch.arange(24).expand(4, 24, 24) // 12
    labels = torch.arange(4) % 2 if not name.startswith(DENSE) else masks
    data = TensorDataset(torch.rand(4, 3, 24, 24), labels)
    if name.startswith("maskrcnn"):
        data = [(x, {"masks": y[None] > 0, "labels": torch.tensor([1])}) for x, y in data]
    task = {"size": 32}
    if name.startswith("saccade"):  # a policy needs the state after each look
        with pytest.raises(CannotStream, match="Mean cannot stream"):
            predict(create_model("mine", num_classes=2), BAG)
        task = {"path": "random"}
    model = train("mine", data, tmp_path, updates=2, task=task, progress=False).model
    assert {type(each) for each in mixers(model)} == {Mean}
    assert all((each.table != 1).any() for each in mixers(model))
    assert predict(load_model(tmp_path), BAG).to_dict() == predict(model, BAG).to_dict()


@pytest.mark.parametrize("name", ["globalmamba_micro", "causal_plain_micro"])
def test_a_mixer_keeps_its_own_start_and_its_own_exemptions(name):
    model = create_model(name, mixer=Mean, dim=96)
    assert all((each.out.bias == 0.25).all() for each in mixers(model))
    spared = [key for key in spared_from_decay(model) if ".mixer." in key]
    assert {key.partition(".mixer.")[2] for key in spared} == {"table", "out.bias"}


def test_a_pyramid_gives_grids_only_to_mixers_that_name_them():
    kinds, images = iter([Mamba, CrossScan] * 3), torch.randn(1, 3, 16, 16)
    assert create_model("globalmamba_micro", mixer=lambda dim: next(kinds)(dim))(images).ndim == 2
    found = []
    for mixer in [None, CrossScan]:
        torch.manual_seed(0)
        found.append(create_model("globalmamba_micro", mixer=mixer)(images))
    close(*found, 0)


def test_mistakes_with_mixers_are_named(tmp_path):
    with pytest.raises(ValueError, match="such as Mean itself"):
        create_model("vim_micro", mixer=Mean(96))
    with pytest.raises(ValueError, match="must be a class or a function"):
        create_model("vim_micro", mixer=3)
    with pytest.raises(ValueError, match="unknown mixer 'Mean'"):
        create_model("vim_micro", mixer="Mean")
    with pytest.raises(ValueError, match=r"mixer is code.*register_model"):
        save_model(create_model("vim_micro", mixer=Mean), tmp_path)
    with pytest.raises(ValueError, match="register_model"):
        train(Recipe(model_args={"mixer": Mean}), out=tmp_path / "run")
    assert list(tmp_path.iterdir()) == []


class Own(Model):
    def __init__(self, num_classes=2, widths=(4,)):
        super().__init__("own", ImageTask(size=8), locals())
        self.layer = nn.Linear(widths[0], num_classes)


def test_a_dictionary_of_arguments_is_frozen_too(tmp_path):
    register_model("own", Own)
    model = create_model("own", num_classes=3, widths=(widths := [5]))
    widths.append(6)
    model.config.arguments()["widths"].append(7)
    assert model.config.arguments() == {"num_classes": 3, "widths": [5]}
    assert model.config.widths == [5] and not hasattr(model.config, "depth")
    with pytest.raises(FrozenInstanceError):
        model.config.widths = [1]
    assert load_model(save_model(model, tmp_path)).config == deepcopy(model).config


def test_a_builder_is_recorded_by_its_own_keywords():
    register_model("narrow", lambda num_classes, half=8: MambaEye(num_classes, 2 * half, depth=1))
    config = create_model("narrow", num_classes=2, half=16).config
    assert config.arguments() == {"num_classes": 2, "half": 16} and config.dim == 32


class Shy(MambaEye):
    def forward(self, patches, moves):
        return super().forward(patches, moves) / 2


def test_a_subclass_reloads_as_itself_or_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"it is a Shy.*own MambaEye.*register_model"):
        save_model(Shy(3, dim=32, depth=1), tmp_path)
    register_model(Shy)
    model = create_model("Shy", num_classes=3, dim=32, depth=1)
    loaded = load_model(save_model(model, tmp_path))
    assert type(loaded) is Shy and loaded.config == model.config


@pytest.mark.parametrize(
    "change",
    [
        lambda eye: eye.set_submodule("init_fc.1", nn.GELU()),
        lambda eye: eye.set_submodule("mamba2_net.norm_f", nn.LayerNorm(32, bias=False)),
        lambda eye: eye.init_fc.append(nn.Tanh()),
    ],
)
def test_a_swapped_layer_with_the_same_weights_is_refused(eye, change, tmp_path):
    change(eye)
    with pytest.raises(ValueError, match="changed since it was built"):
        save_model(eye, tmp_path)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize(
    "name",
    [*[n for n in list_models(pretrained=True) if "_micro." in n][:5], "upernet_vmamba_micro"],
)
def test_a_cast_model_predicts(name, dtype):
    model = load_model(name) if "." in name else create_model(name, num_classes=2).eval()
    expected, found = predict(model, BAG), predict(model.to(dtype), BAG)
    if "." in name:
        assert (found.probs - expected.probs).abs().max() < 0.05
    else:
        assert (found.labels == expected.labels).float().mean() > 0.9
