"""timm's habits, on every classifier of whole images, from our `create_model` and from timm's."""

import copy
import pickle

import pytest
import timm
import timm.optim
import torch
from helpers import close
from PIL import Image
from timm.models._features import FeatureGetterNet
from torch import nn

from saccade_nb import (
    Recipe,
    create_model,
    create_transform,
    evaluate,
    list_models,
    load_dataset,
    load_image,
    load_model,
    predict,
    register_with_timm,
    sample_picture,
    save_model,
)
from saccade_nb.training._timm_teachers import knowing_classes
from saccade_nb.training.runs import starting_model
from saccade_nb.training.teachers import load_teacher

FAMILIES = ("globalmamba", "vim", "vmamba", "causal", "vitmamba")
NAMES = [name for name in list_models() if name.startswith(FAMILIES)]
every_model = pytest.mark.parametrize("name", NAMES)
every_family = pytest.mark.parametrize("name", [n for n in NAMES if n.endswith("_micro")])
TRAINED, CAT = "globalmamba_micro.imagenette", sample_picture("cat")
IMAGES = torch.randn(2, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def small(name):
    """Every size is the same class, so a narrow and shallow one will do."""
    if name.startswith("vitmamba"):
        return {"dim": 24, "depth": 4}
    plain = name.startswith("vim") or "plain" in name
    return {"dim": 64, "depth": 4} if plain else {"dim": 32, "depths": [2, 1, 1, 1]}


@pytest.fixture(params=["ours", "timm"])
def create(request):
    assert sorted(register_with_timm()) == sorted(NAMES)
    return create_model if request.param == "ours" else timm.create_model


@every_model
@torch.no_grad()
def test_the_head_comes_off_and_goes_on(name, create):
    model = create(name, num_classes=7, **small(name)).eval()
    features = model.forward_features(IMAGES)
    pooled = model.forward_head(features, pre_logits=True)
    assert pooled.shape == (2, model.num_features) and model.num_classes == 7
    close(model.get_classifier()(pooled), model(IMAGES))
    assert model.get_submodule(model.pretrained_cfg["classifier"]) is model.get_classifier()

    headless = create(name, num_classes=0, **small(name)).eval()
    assert not headless.load_state_dict(model.state_dict(), strict=False).missing_keys
    close(headless(IMAGES), pooled)
    model.reset_classifier(0)
    close(model(IMAGES), pooled)
    with pytest.raises(ValueError, match="no head"):
        predict(model, CAT)
    model.reset_classifier(3)
    assert model(IMAGES).shape == (2, 3) and model.pretrained_cfg["num_classes"] == 3


@every_family
@pytest.mark.parametrize("classes", [0, 3])
def test_a_changed_head_is_saved(name, classes, tmp_path):
    model = create_model(name, in_chans=1, **small(name)).eval()
    model.reset_classifier(classes)
    close(load_model(save_model(model, tmp_path))(IMAGES[:, :1]), model(IMAGES[:, :1]))


@pytest.mark.parametrize("count", [2, 10])
def test_a_new_head_has_numbers_for_names_and_is_saved(count, tmp_path):
    model = load_model(TRAINED)
    model.head = nn.Linear(model.num_features, count)
    assert model.class_names == model.class_ids == [*map(str, range(count))]
    assert model.config.num_classes == model.num_classes == count
    assert predict(save_model(model, tmp_path), CAT).label == predict(model, CAT).label


def test_a_head_keeps_the_names_that_are_its_own():
    model = load_model(TRAINED)
    names = list(model.class_names)
    model.head = copy.deepcopy(model.head)
    model.head = nn.Sequential(nn.Dropout(), model.head)
    assert model.class_names == names
    model.class_names = ["cat", "dog"]
    model.head = nn.Sequential(model.head, nn.Linear(10, 2))
    assert model.class_names == ["cat", "dog"] and model.class_ids == ["0", "1"]


@every_family
@pytest.mark.parametrize("indices", [None, (1, 0), (-1,)])
def test_feature_maps_are_as_described_and_use_every_weight(name, indices, create):
    options = {} if indices is None else {"out_indices": indices}
    backbone = create(name, features_only=True, **small(name) | options)
    maps, info = backbone(IMAGES), backbone.feature_info
    assert len(maps) == len(indices or range(4))
    shapes = [(2, c, 64 // r, 96 // r) for c, r in zip(info.channels(), info.reduction())]
    assert [each.shape for each in maps] == shapes
    sum(each.square().mean() for each in maps).backward()
    assert [key for key, weight in backbone.named_parameters() if weight.grad is None] == []


@every_family
def test_intermediates_are_on_the_way_to_the_features(name):
    model = create_model(name, **small(name)).eval()
    features, maps = model.forward_intermediates(IMAGES, norm=True, output_fmt="NLC")
    close(features, model.forward_features(IMAGES))
    close(maps[-1][:, -1], features[:, -2 if "causal_plain" in name else -1])
    wrapped = FeatureGetterNet(model, (0, 2))
    close(wrapped(IMAGES)[1], model.forward_intermediates(IMAGES)[1][2])


@every_family
@pytest.mark.parametrize("features_only", [False, True])
def test_gradient_checkpointing_saves_memory_and_changes_nothing(name, features_only):
    model = create_model(name, features_only=features_only, **small(name))
    results = []
    for enable in (False, True):
        model.set_grad_checkpointing(enable)
        images, saved = IMAGES.clone().requires_grad_(), []
        with torch.autograd.graph.saved_tensors_hooks(
            lambda t, saved=saved: saved.append(t.numel()) or t, lambda t: t
        ):
            loss = model(images)[-1].square().mean()
        results.append((sum(saved), *torch.autograd.grad(loss, images)))
    assert results[1][0] < 0.7 * results[0][0]
    close(results[1][1], results[0][1])


@every_family
@torch.no_grad()
def test_other_channels_start_from_the_colour_weights(name, tmp_path):
    colour = create_model(name, num_classes=4, **small(name)).eval()
    folder, grey = save_model(colour, tmp_path), IMAGES[:, :1]
    one, six = (create_model(name, folder, in_chans=n).eval() for n in (1, 6))
    close(one(grey), colour(grey.expand(-1, 3, -1, -1)), 1e-4)
    close(six(IMAGES.repeat(1, 2, 1, 1)), colour(IMAGES), 1e-4)
    close(one(create_transform(one)(CAT)[None]).softmax(1)[0], predict(one, CAT).probs)
    with pytest.raises(ValueError, match="6 channels"):
        create_transform(six)


@every_family
def test_timms_optimiser_knows_the_depths_and_what_not_to_decay(name):
    model = create_model(name, **small(name))
    spared = model.no_weight_decay()
    groups = timm.optim.param_groups_layer_decay(model, 0.1, spared, layer_decay=0.5)
    scale = {id(w): group["lr_scale"] for group in groups for w in group["params"]}
    first = model.get_submodule(model.pretrained_cfg["first_conv"]).weight
    assert scale[id(first)] < 0.1 and scale[id(model.head.weight)] == 1
    decayed = {id(w) for group in groups if group["weight_decay"] for w in group["params"]}
    assert not [key for key, w in model.named_parameters() if "_log" in key and id(w) in decayed]


@pytest.mark.parametrize("name", [TRAINED, "globalmamba_micro"])
@torch.no_grad()
def test_trained_weights_in_a_plain_loop(name, create):
    model, expected = create(name, pretrained=True).eval(), predict(TRAINED, CAT).probs
    transform = pickle.loads(pickle.dumps(create_transform(model)))
    close(model(transform(Image.open(CAT))[None]).softmax(1)[0], expected)
    theirs = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    close(model(theirs(Image.open(CAT).convert("RGB"))[None]).softmax(1)[0], expected, 0.2)

    other = create(name, pretrained=True, num_classes=5).eval()
    close(other.forward_features(IMAGES), model.forward_features(IMAGES))
    assert other.class_names == list("01234") and other.task == model.task
    maps = create(name, pretrained=True, features_only=True).eval()(IMAGES)
    close(maps[2], model.feature_maps(IMAGES)[2])


def test_a_glimpse_model_gets_a_new_head_too():
    model = create_model("mambaeye_micro.fashion", pretrained=True, num_classes=2)
    old = load_model("mambaeye_micro.fashion")
    assert torch.equal(model.init_fc[0].weight, old.init_fc[0].weight) and model.task.grey
    assert predict(model, CAT).probs.shape == (2,)


def test_vim_starts_the_plain_globalmamba_and_other_sizes(tmp_path):
    vim = create_model("vim_micro", num_classes=4)
    folder, own = save_model(vim, tmp_path), vim.pos_embed[0]
    banded = create_model("globalmamba_plain_micro", folder).pos_embed[0]
    close(banded[(len(banded) - 1) // 2], own[32])  # the class token's row
    close(banded[-1], own[-1])
    close(banded[0], torch.cat([own[:32], own[33:]]).mean(0), 0.6)
    larger = create_model("vim_micro", folder, img_size=96)
    assert larger.pos_embed.shape[1] == 145 and larger.pretrained_cfg["input_size"] == (3, 96, 96)


def test_preprocessing_is_saved_and_used(tmp_path):
    model = load_model(TRAINED)
    model.task = model.task.changed(mean=[0.5] * 3, std=[0.25] * 3, interpolation="bicubic", crop=1)
    loaded, square = load_model(save_model(model, tmp_path)), Image.open(CAT).crop((0, 0, 150, 150))
    expected = (load_image(square.convert("RGB").resize((96, 96), Image.BICUBIC)) - 0.5) / 0.25
    assert loaded.task == model.task
    assert (create_transform(loaded)(square) - expected).abs().max() < 0.04
    training = create_transform(loaded, is_training=True, size=32)
    assert training(CAT).shape == (3, 32, 32) and not torch.equal(training(CAT), training(CAT))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("globalmamba_tiny", {"pretrained": True}, "no trained weights.*vmamba_tiny.in1k"),
        ("globalmamba_micro.imagenet", {"pretrained": True}, "did you mean"),
        (TRAINED, {}, "pretrained=True"),
        (TRAINED, {"pretrained": True, "dim": 16}, "does not fit"),
        ("vim_micro", {"pretrained": TRAINED}, "cannot start from"),
        ("mambaeye_micro", {"features_only": True}, "whole images"),
        ("vim_micro", {"out_indices": [0]}, "features_only"),
        ("vim_micro", {"features_only": True, "out_indices": [4]}, "from -4 to 3"),
        ("vim_micro", {"in_chans": 0}, "at least 1"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(ValueError, match=message):
        create_model(name, **options)


@pytest.mark.parametrize("name", ["globalmamba_micro", "upernet_globalmamba_micro"])
def test_freeze_fixes_what_was_inherited_but_for_the_head(name):
    data = load_dataset()
    model = starting_model(Recipe(model=name, init=TRAINED, freeze=True), data)
    fixed = {key for key, weight in model.named_parameters() if not weight.requires_grad}
    inherited = [key for key in load_model(TRAINED).state_dict() if not key.startswith("head.")]
    assert {key.removeprefix("backbone.pyramid.") for key in fixed} >= set(inherited[:-2])
    assert not [key for key in fixed if key.removeprefix("backbone.pyramid.") not in inherited]
    with pytest.raises(ValueError, match="needs init"):
        starting_model(Recipe(model=name, freeze=True), data)


def test_a_timm_teacher_of_other_classes_gets_a_probe(monkeypatch):
    network = timm.create_model("test_resnet", num_classes=1000)
    network.pretrained_cfg = network.pretrained_cfg | {"input_size": (3, 32, 32)}
    monkeypatch.setattr(timm, "create_model", lambda *_, **__: network)
    data = load_dataset().subset(range(200))
    teacher = knowing_classes(load_teacher("test_resnet"), data, torch.device("cpu"))
    assert evaluate(teacher, data).top1 > 0.3 and network.num_classes == 1000
