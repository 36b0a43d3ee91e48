"""What every classifier must do. Full sizes run smaller, except in the full tests."""

import re

import pytest
import torch
from helpers import close, same_weights
from torch.utils.data import TensorDataset

from saccade_nb import (
    Recipe,
    count_macs,
    create_model,
    evaluate,
    glimpse,
    list_models,
    load_dataset,
    load_model,
    predict,
    sample_picture,
    save_model,
    scan_path,
    train,
)
from saccade_nb.eye import MambaEye
from saccade_nb.fovea.saccade import Saccade
from saccade_nb.frequency import pyramid, serialization
from saccade_nb.ssm import Mamba2, use_backend
from saccade_nb.vit.looks import SaccadeViT

MODELS = [name for name in list_models() if not name.startswith(("maskrcnn", "upernet"))]
MICROS = [name for name in MODELS if name.endswith("_micro")]
every_model = pytest.mark.parametrize("name", MODELS)
every_family = pytest.mark.parametrize("name", MICROS)


def glimpses(name):
    return name.startswith(("mambaeye", "fovea", "saccade"))


def shallow(name):
    plain = glimpses(name) or name.startswith(("vim", "vit")) or "plain" in name
    return {"depth": 2} if plain else {"depths": [2, 1, 1, 1]}


def build(name, **overrides):
    return create_model(name, num_classes=5, **shallow(name) | overrides).eval()


def inputs_for(model, images):
    if isinstance(model, Saccade | SaccadeViT):
        side = model.patch_size
        patches = torch.nn.functional.interpolate(images, (side, 4 * side)).unflatten(3, (4, side))
        moves = torch.linspace(0, 1, 20).view(4, 5).expand(len(images), -1, -1)
        return patches.movedim(3, 1).flatten(2), moves
    if not isinstance(model, MambaEye):
        return (images,)
    path = scan_path("golden", *images.shape[2:], model.patch_size, steps=12)
    return glimpse(images, path.expand(len(images), -1, -1), model.patch_size, model.move_dim)[:2]


def run(model, images):
    logits = model(*inputs_for(model, images))
    return logits[:, -1] if logits.ndim == 3 else logits


def classifying(model):
    """The weights on the way to the logits, which a policy's are not."""
    return {k: w for k, w in model.named_parameters() if not re.search("policy|salience", k)}


def test_every_family_has_a_micro_size():
    assert {name.rpartition("_")[0] for name in MODELS} == {name[:-6] for name in MICROS}


@pytest.mark.parametrize(
    ("name", "narrow"),
    [
        *((name, name not in MICROS) for name in MODELS),
        *(pytest.param(n, False, marks=pytest.mark.full) for n in MODELS if n not in MICROS),
    ],
)
def test_it_trains_saves_loads_and_predicts(name, narrow, tmp_path):
    sizes = shallow(name)
    sizes |= {"dim": 64 if "depth" in sizes else 32} if narrow else {}
    sizes |= {"dim": 24} if narrow and name.startswith(("vit", "saccade")) else {}
    data = TensorDataset(torch.rand(6, 3, 20, 30), torch.arange(6) % 2)
    task = {} if name.startswith("saccade") else {"size": 32}
    task |= {"steps": 8, "train_steps": 8} if glimpses(name) else {}
    recipe = Recipe(model=name, epochs=1, model_args=sizes, task=task)
    model = train(recipe, data, tmp_path, progress=False).model
    loaded = load_model(tmp_path)
    assert same_weights(loaded, model) and loaded.config == model.config
    assert loaded.architecture == name
    result = predict(loaded, sample_picture("cat"))
    assert torch.equal(result.probs, predict(model, sample_picture("cat")).probs)
    assert result.label in "01" and (narrow or result._repr_png_().startswith(b"\x89PNG"))


@pytest.mark.parametrize("name", [n for n in MODELS if n != "saccade_tiny"])  # see vit/test_looks
def test_every_weight_matters_and_a_batch_changes_nothing(name):
    model, images = build(name), torch.randn(3, 3, 70, 45)
    logits = run(model, images)
    logits.square().sum().backward()
    assert [
        key for key, weight in classifying(model).items() if not weight.grad.abs().sum() > 0
    ] == []
    close(run(model, images[2:]), logits[2:])
    features = model.forward_features(*inputs_for(model, images))
    assert features.ndim == 3 and len(features) == 3


@every_family
@pytest.mark.parametrize("size", [(224, 224), (512, 512), (97, 301), (1, 1), (5, 200)], ids=str)
def test_one_checkpoint_runs_at_any_size(name, size):
    with torch.no_grad():
        logits = run(build(name), torch.randn(1, 3, *size))
    assert logits.shape == (1, 5) and logits.isfinite().all()


@pytest.mark.full
@every_model
def test_it_runs_at_full_depth(name):
    with torch.no_grad():
        logits = run(create_model(name).eval(), torch.randn(1, 3, 224, 224))
    assert logits.shape == (1, 1000) and logits.isfinite().all()


@every_family
def test_drop_path_acts_only_in_training(name):
    model, images = (
        build(name, drop_path_rate=0.5),
        torch.randn(1, 3, 32, 32).expand(16, -1, -1, -1),
    )
    assert run(model, images).std(0).max() < 1e-6 < run(model.train(), images).std(0).max()


@every_family
def test_checkpointing_stores_less_and_changes_no_gradient(name):
    model, images, results = build(name, drop_path_rate=0.3).train(), torch.randn(4, 3, 32, 32), []
    for enable in [False, True]:
        torch.manual_seed(1)
        model.set_grad_checkpointing(enable)
        stored = []
        watching = torch.autograd.graph.saved_tensors_hooks(
            lambda t, s=stored: s.append(t.numel()) or t, lambda t: t
        )
        with watching, use_backend("torch"):
            loss = run(model, images).square().sum()
        results.append((sum(stored), torch.autograd.grad(loss, [*classifying(model).values()])))
    assert results[1][0] < 0.7 * results[0][0]
    for ours, expected in zip(results[1][1], results[0][1]):
        close(ours, expected)


@every_family
def test_it_trains_under_bfloat16(name):
    model, images = build(name), torch.randn(2, 3, 40, 32)
    with torch.autocast("cpu", torch.bfloat16):
        logits = run(model, images)
    logits.sum().backward()
    assert all(weight.grad.isfinite().all() for weight in classifying(model).values())
    close(logits, run(model, images), 0.15)


@pytest.mark.parametrize("rows", [1, 2, 5])
def test_halving_one_column_under_bfloat16(rows):
    halve, x = pyramid.Halve(16, 16), torch.randn(2, 16, rows, 1)
    expected = halve.norm(halve.conv(x).permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
    torch.testing.assert_close(halve(x), expected)
    with torch.autocast("cpu", torch.bfloat16):
        (halve(x) * torch.randn_like(expected)).sum().backward()
    assert halve.conv.weight.grad.isfinite().all()
    assert not halve.conv.weight.grad[..., [0, 2]].any()  # these weights meet only padding


@pytest.mark.parametrize("name", [n for n in MODELS if not (glimpses(n) or "vit" in n)])
def test_the_logits_depend_on_the_lowest_band(name, monkeypatch):
    model, lowest = build(name), []

    def spy(module, function):
        def first_band_is_a_leaf(*arguments):
            first, *rest = original(*arguments)
            lowest.append(first.detach().requires_grad_())
            return [lowest[0], *rest]

        original = getattr(module, function)
        monkeypatch.setattr(module, function, first_band_is_a_leaf)

    spy(serialization, "filter_images")
    spy(pyramid, "band_images")
    size = model.task.size
    (gradient,) = torch.autograd.grad(model(torch.randn(1, 3, size, size)).square().sum(), lowest)
    assert gradient.abs().max() > 1e-12


@pytest.mark.parametrize("name", ["globalmamba_micro", "vmamba_micro", "causal_pyramid_micro"])
def test_pyramids_give_four_strides(name):
    model = build(name)
    shapes = [tuple(each.shape[1:]) for each in model.feature_maps(torch.randn(1, 3, 97, 301))]
    assert shapes == [(32, 25, 76), (64, 13, 38), (128, 7, 19), (256, 4, 10)]
    assert model.channels == [32, 64, 128, 256] and model.strides == (4, 8, 16, 32)


@every_family
def test_a_micro_model_learns_the_embedded_data(name):
    task = {"size": 32, "flip": 0} | (
        {"steps": 32, "train_steps": 16} if glimpses(name) else {"min_area": 1}
    )
    few = load_dataset().subset(range(2000))
    updates = 50 if glimpses(name) else 30
    if name.startswith("saccade"):
        task, updates = {"flip": 0, "min_area": 1, "steps": 2, "train_steps": 2}, 30
    recipe = Recipe(
        model=name, updates=updates, optimizer="muon", lr=4e-3, schedule="linear", task=task
    )
    run = train(recipe, few, progress=False)
    assert run.metrics[-1]["top1"] > 0.35  # guessing gets 0.1


def test_options_survive_saving(tmp_path):
    options = {"order": "random", "band_seed": 5, "shrink": "tokens", "class_token": "last"}
    model, images = (
        build("globalmamba_plain_micro", bidirectional=False, **options),
        torch.randn(1, 3, 64, 64),
    )
    assert torch.equal(load_model(save_model(model, tmp_path))(images), model(images))


def test_a_size_is_the_central_squares_unless_there_is_no_crop(photos):
    model, seen = build("vim_micro"), []
    model.register_forward_pre_hook(lambda _, args: seen.append(tuple(args[0].shape[2:])))
    for options in [{}, {"size": 90}, {"size": 90, "crop": 0}, {"size": "native"}]:
        predict(model, torch.rand(3, 100, 300), **options)
    assert seen == [(64, 64), (90, 90), (30, 90), (100, 300)]
    model = create_model("vim_micro", num_classes=3, depth=1)
    alone, batched = (evaluate(model, photos, size="native", batch_size=n) for n in (1, 64))
    assert torch.equal(alone.confusion, batched.confusion)


def test_mistakes_are_named():
    model = build("vim_micro")
    for option in [{"steps": 3}, {"path": "golden"}, {"stop_at": 0.5}]:
        with pytest.raises(ValueError, match="does not apply"):
            predict(model, sample_picture("cat"), **option)
    with pytest.raises(ValueError, match=r"\(batch, 3, H, W\)"):
        model(torch.rand(3, 64, 64))
    with pytest.raises(ValueError, match="sees nothing"):
        build("vim_micro", bidirectional=False, class_token="first")
    with pytest.raises(ValueError, match="four positive"):
        build("vmamba_micro", depths=[1, 1])
    with pytest.raises(ValueError, match="coarse_stages is 5"):
        build("globalmamba_micro", coarse_stages=5)


def test_the_count_of_multiply_adds_equals_a_hand_count():
    layer, tokens = Mamba2(32, d_state=8, headdim=16), 2 * 50
    scan = 3 * 64 * 8
    rest = 32 * (64 + 80 + 4) + 80 * 4 + 64 * 32
    assert count_macs(layer, torch.zeros(2, 50, 32)) == (tokens * (scan + rest), tokens * scan)
    model = create_model("causal_plain_micro", num_classes=2, dim=32, depth=1, bands=1, img_size=16)
    by_hand = 4 * 192 * 32 + 5 * 12 * 32 * 32 + 2 * 5 * 5 * 32 + 32 * 2
    assert count_macs(model, torch.zeros(1, 3, 16, 16)) == (by_hand, 0)
