"""The pyramid's two readings of the bands, of which its configuration chooses one."""

import json

import pytest
import torch
from helpers import ROOT, close
from safetensors.torch import load_file

from saccade_nb import (
    create_model,
    create_transform,
    load_dataset,
    load_model,
    save_model,
)

SMALL = {"num_classes": 10, "dim": 4, "depths": [1, 1, 1, 1], "img_size": 16}
IMAGES = torch.randn(2, 3, 40, 56, generator=torch.Generator().manual_seed(0))
# A pyramid that drops its coarse bands, and the logits that it gave when it was saved.
RELEASED = ROOT / "tests" / "formats" / "checkpoint_v1_pyramid"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


def build(name="globalmamba_micro", **options):
    return create_model(name, **SMALL | options).eval()


def change(first, second):
    return float(((first - second).norm() / first.norm()).detach())


def test_it_has_vmambas_parameters_and_with_one_band_is_vmamba():
    model, vmamba, single = build(), build("vmamba_micro", coarse_stages=2), build(bands=1)
    shapes = [{n: w.shape for n, w in each.named_parameters()} for each in (model, vmamba)]
    assert shapes[0] == shapes[1] and single.state_dict().keys() == shapes[0].keys()
    for each in (vmamba, single):
        each.load_state_dict(model.state_dict())
    assert single(IMAGES).equal(vmamba(IMAGES))


@pytest.mark.parametrize("name", ["globalmamba_micro", "causal_pyramid_micro"])
def test_every_band_goes_through_every_stage_to_the_head(name):
    model, seen = build(name, dim=16), []
    for stage in model.stages:
        stage.register_forward_hook(lambda _, inputs, output: seen.append(inputs[1]))
    tokens = model.forward_features(IMAGES)
    assert [len(grids) for grids in seen] == [4] * 4
    assert tokens.shape[1] == sum(rows * cols for rows, cols in seen[-1])
    close(model(IMAGES), model.head(tokens.mean(1)))


@pytest.mark.parametrize(("stages", "heard"), [("all", True), (4, False)])
def test_a_fine_token_hears_the_coarse_one_that_covers_it(stages, heard):
    layer, grids = build(coarse_stages=stages).stages[0].layers[0].mixer, ((2, 2), (8, 8))
    layer.dt_bias.data.fill_(1000)  # the scans forget everything, so they are not the link
    tokens = torch.randn(1, 68, 4)
    nudged = tokens + (torch.arange(68) == 3)[:, None]  # the bottom right coarse token
    moved = (layer(nudged, grids) != layer(tokens, grids)).any(-1)[0]
    expected = torch.zeros(8, 8, dtype=torch.bool)
    expected[3:, 3:] = heard  # its quarter, and the convolution's reach
    assert moved[4:].view(8, 8).equal(expected)


def test_bare_weights_of_the_other_reading_are_refused_and_change_nothing():
    model, dropping, weights = (
        build(),
        build(coarse_stages=2),
        load_file(RELEASED / "model.safetensors"),
    )
    dropping.load_state_dict(weights)
    close(dropping(IMAGES), torch.tensor(EXPECTED["logits"]))
    for each, other in [(model, weights), (dropping, model.state_dict())]:
        with pytest.raises(RuntimeError, match="all_bands"):
            each.load_state_dict(other)
    assert (model.config.coarse_stages, dropping.config.coarse_stages) == ("all", 2)
    assert change(model(IMAGES), dropping(IMAGES)) > 0.01


def test_a_few_weights_do_not_change_the_reading():
    model = build()
    report = model.load_state_dict({"head.bias": torch.zeros(10)}, strict=False)
    assert model.coarse_stages == "all" and report.unexpected_keys == []


@pytest.mark.parametrize(("given", "trained"), [(3, "all"), ("all", 2)])
def test_a_reading_that_was_asked_for_stands(given, trained, tmp_path):
    model, source = build(coarse_stages=given), build(coarse_stages=trained)
    model.load_state_dict(source.state_dict(), strict=False)
    assert model.coarse_stages == given and change(model(IMAGES), source(IMAGES)) > 0.01
    loaded = load_model(save_model(source, tmp_path), coarse_stages=given)
    assert loaded(IMAGES).equal(model(IMAGES))


@pytest.mark.parametrize("name", ["globalmamba_micro", "upernet_globalmamba_micro"])
@pytest.mark.parametrize("trained", ["all", 2])
def test_the_reading_survives_saving_and_starting_a_new_model(name, trained, tmp_path):
    source = build(name, dim=8, coarse_stages=trained)
    folder = save_model(source, tmp_path)
    for each in (load_model(folder), create_model(name, pretrained=folder).eval()):
        assert each(IMAGES).equal(source(IMAGES))


def test_a_model_that_starts_from_vmamba_uses_its_bands(tmp_path):
    folder = save_model(build("vmamba_micro"), tmp_path)
    assert build(pretrained=folder).coarse_stages == "all"


def test_setting_the_reading_is_recorded_in_the_configuration(tmp_path):
    model, built = build(), build(coarse_stages=2)
    model.coarse_stages = 2
    built.load_state_dict(model.state_dict())
    assert model.config == built.config and model(IMAGES).equal(built(IMAGES))
    assert load_model(save_model(model, tmp_path))(IMAGES).equal(built(IMAGES))


@pytest.mark.parametrize("stages", ["every", 0, 5, 2.5, None])
def test_an_impossible_reading(stages):
    with pytest.raises((ValueError, TypeError), match="coarse_stages"):
        build(coarse_stages=stages)


def test_the_shipped_flower_model_needs_its_coarse_bands():
    model, single = (load_model("globalmamba_micro.flowers", bands=k) for k in (4, 1))
    data, prepare = load_dataset("flowers_mini", "test"), create_transform(model)
    images, labels = torch.stack([prepare(image) for image, _ in data]), torch.tensor(data.labels)
    with torch.no_grad():
        logits, others = model(images), single(images)
    right, still = (int((each.argmax(1) == labels).sum()) for each in (logits, others))
    assert change(logits, others) > 0.1 and right >= 80 and still < right
