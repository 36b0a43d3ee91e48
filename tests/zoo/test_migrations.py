"""Stored files of every release open as what they were. Never regenerate those in `formats`."""

import json
from pathlib import Path

import pytest
import torch
from helpers import ROOT, close, same_weights
from safetensors.torch import load_file, save_file

from saccade_nb import (
    Recipe,
    create_model,
    load_model,
    predict,
    register_model,
    sample_picture,
    save_model,
)
from saccade_nb.inputs.images import DATA
from saccade_nb.zoo import migrations

FORMATS, RELEASES = ROOT / "tests" / "formats", ROOT / "tests" / "release"
STORED = sorted(
    file.parent for top in (FORMATS, RELEASES) for file in top.rglob("model.safetensors")
)
SMALL = {"num_classes": 2, "dim": 4, "depths": [1, 1, 1, 1]}


def read(file):
    return json.loads(file.read_text("utf-8"))


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: "/".join(folder.parts[-3:]))
def test_a_stored_model_opens_whole_and_saves_as_itself(folder, tmp_path):
    model, config = load_model(folder), read(folder / "config.json")
    weights = load_file(folder / "model.safetensors")
    assert model.state_dict().keys() == weights.keys()
    assert all(weight.equal(weights[name]) for name, weight in model.state_dict().items())
    again = read(save_model(model, tmp_path) / "config.json")
    for part in ["arguments", "preprocessing"]:
        assert {k: v for k, v in config[part].items() if v is not None}.items() <= again[
            part
        ].items()
    assert again["class_names"] == config["class_names"]
    assert same_weights(load_model(tmp_path), model)


def test_model_format_1_gives_its_old_answer_and_gets_its_preprocessing():
    result = predict(FORMATS / "model_v1", sample_picture("bag"))
    assert result.class_names == ["left", "right"] and len(result.history) == 9
    assert result.probs.tolist() == pytest.approx(read(FORMATS / "model_v1/probs.json"), abs=1e-5)
    folder = DATA / "models" / "globalmamba_micro.imagenette"
    assert read(folder / "config.json")["format_version"] == 1
    assert load_model(folder).pretrained_cfg["std"] == (0.229, 0.224, 0.225)


def test_model_format_2_keeps_its_own_preprocessing():
    model, expected = load_model(FORMATS / "model_v2"), read(FORMATS / "model_v2/probs.json")
    assert (model.in_chans, model.task.mean, model.task.interpolation) == (1, (0.3,), "bicubic")
    assert predict(model, sample_picture("cat")).probs.tolist() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", ["globalmamba_micro", "upernet_globalmamba_micro"])
@pytest.mark.parametrize("stages", [2, "all"])
def test_a_null_coarse_stages_becomes_what_the_weights_were_trained_with(name, stages, tmp_path):
    model = create_model(name, coarse_stages=stages, **SMALL)
    config = read(save_model(model, tmp_path) / "config.json")
    config["arguments"]["coarse_stages"] = None
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert load_model(tmp_path).config == model.config


def test_only_a_keyword_changes_how_a_saved_pyramid_reads(tmp_path):
    images, model = torch.randn(1, 3, 16, 16), create_model("globalmamba_micro", **SMALL).eval()
    for change in [{"coarse_stages": 2}, {"bands": 1}]:
        other = load_model(save_model(model, tmp_path), **change)
        assert change.items() <= other.config.arguments().items()
        assert not other(images).equal(model(images))
        back = load_model(save_model(other, tmp_path), bands=4, coarse_stages="all")
        close(back(images), model(images))
    file = save_model(model, tmp_path) / "model.safetensors"
    save_file({k: w.clone() for k, w in load_file(file).items() if k != "all_bands"}, file)
    with pytest.raises(ValueError, match="lacks 'all_bands'"):
        load_model(tmp_path)


def test_an_old_pyramid_inside_a_builder_is_refused_with_the_mend(tmp_path):
    def register(**options):
        register_model(
            "mine", lambda num_classes: create_model("globalmamba_micro", **SMALL | options)
        )

    register(coarse_stages=2)  # which was the default
    save_model(create_model("mine", num_classes=2), tmp_path)
    register()
    with pytest.raises(ValueError, match="have your builder pass coarse_stages=2"):
        load_model(tmp_path)


def test_a_pyramid_that_starts_from_another_reads_as_it_did(tmp_path):
    old = save_model(
        create_model("vmamba_micro", bands=4, coarse_stages=2, **SMALL), tmp_path / "a"
    )
    flat = save_model(create_model("vmamba_micro", coarse_stages=2, **SMALL), tmp_path / "b")
    started = (create_model("globalmamba_micro", source, **SMALL) for source in (old, flat))
    assert [model.config.coarse_stages for model in started] == [2, "all"]


def test_what_a_run_left_unsaid():
    said = {
        "/".join(file.parts[-4:-1:2]): migrations.unsaid_arguments(file)
        for file in RELEASES.glob("*/half_done/*/checkpoint.safetensors")
    }
    assert {name: found for name, found in said.items() if found} == {
        "0.1.0/pyramid": {"coarse_stages": 2},
        "0.1.0/segmenter": {"coarse_stages": 2},
    }
    assert migrations.unsaid_arguments(Path("no such file")) == {}


def test_a_segmenters_recipe_of_format_1_still_ignores_255():
    old = {"format_version": 1, "model": "upernet_vmamba_micro"}
    assert migrations.recipe_values(old)["task"] == {"ignore": 255}
    assert migrations.recipe_values(old | {"task": {"ignore": 0}})["task"] == {"ignore": 0}
    assert "task" not in migrations.recipe_values(old | {"model": "vmamba_micro"})
    recipe = Recipe.load(FORMATS / "recipe_v2.toml")
    assert (recipe.model, recipe.task) == ("upernet_vmamba_micro", {"size": 64})


def test_results_spell_out_the_first_pyramids():
    def stages(arm, **given):
        content = {"format_version": 1, "runs": [{"arm": arm, "recipe": {"model_args": given}}]}
        (run,) = migrations.experiment_results(content, Path("r.json"))["runs"]
        return run["recipe"]["model_args"].get("coarse_stages")

    found = [stages("pyramid_4"), stages("pyramid_4", coarse_stages="all"), stages("plain_4")]
    assert found == [2, "all", None]
    for content, message in [([], "damaged"), ({"format_version": 3}, "upgrade")]:
        with pytest.raises(ValueError, match=message):
            migrations.experiment_results(content, Path("r.json"))
