"""A score is the saved model's, on images that it did not train on."""

import shutil

import numpy as np
import pytest
import torch
from helpers import picture, quick, same_weights
from PIL import Image
from torch import nn
from torchvision.datasets import ImageFolder

from saccade_nb import (
    ImageTask,
    Recipe,
    evaluate,
    load_dataset,
    load_model,
    register_model,
    save_model,
    sweep,
    train,
)
from saccade_nb.training.runs import starting_model


@pytest.fixture
def shown():
    """Registers the model "spy", and gives the images that it has seen, by whether it trained."""
    shown = {True: [], False: []}

    @register_model("spy", task=ImageTask(8, crop=1.0, min_area=1.0, flip=0))
    class Spy(nn.Linear):
        def __init__(self, num_classes):
            super().__init__(3, num_classes)

        def forward(self, images):
            shown[self.training].extend(images)
            return super().forward(images.mean((2, 3)))

    return shown


def spy(data, out=None, **overrides):
    return train("spy", data, out, progress=False, **{"epochs": 1} | overrides)


def noise(folder, seeds, side=32):
    for seed in seeds:
        picture(folder / "ab"[seed % 2] / f"{seed}.png", seed, side)
    return folder


def test_train_and_evaluate_give_one_figure(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = quick(photos.name, "run", holdout=0.5, seed=3, precision="bf16", task={"stop_at": 0.4})
    monkeypatch.chdir(photos)
    for model in [run.model, tmp_path / "run", load_model(tmp_path / "run")]:
        for report in [evaluate(model), evaluate(model, photos)]:
            assert report.images == 30 and report.metrics.items() <= run.metrics[-1].items()


def test_mistakes_are_named_as_the_caller_named_the_folder(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = evaluate(quick(photos, updates=1).model, photos.name, seen=True).mistakes().files
    assert files and all(file.startswith(photos.name) for file in files)


def test_validation_sees_the_pixels_that_evaluate_does(shown, tmp_path):
    run = spy(noise(tmp_path / "d", range(20), side=64), cache=8, epochs=2)
    evaluate(run.model)
    first, second, evaluated = torch.stack(shown[False]).chunk(3)
    assert first.equal(second) and first.equal(evaluated)


@pytest.mark.parametrize(
    ("task", "shrunk"), [({"size": 64}, False), ({"size": 32, "min_area": 0.25}, False), ({}, True)]
)
def test_a_cache_shrinks_only_what_the_task_cannot_use(task, shrunk, shown, tmp_path):
    data = noise(tmp_path / "d", range(6), side=64)
    assert (spy(data, cache=16, task=task).losses != spy(data, task=task).losses) == shrunk


def test_training_pictures_are_left_out_wherever_they_are(shown, tmp_path):
    data, out = noise(tmp_path / "d", range(40)), tmp_path / "run"
    spy(data, out)
    moved = noise(data.rename(tmp_path / "moved"), range(40, 43))
    for source in [moved, load_dataset(moved), ImageFolder(moved)]:
        assert evaluate(out, source).images == 4 + 3
    assert sweep(out, moved, [8]).rows()[0]["images"] == 7
    assert evaluate(out, moved, seen=True).images == 43
    with pytest.raises(FileNotFoundError, match="--data"):
        evaluate(out)


def test_a_training_split_is_no_test(shown, tmp_path):
    noise(tmp_path / "d/train", range(8)), noise(tmp_path / "d/val", range(8, 14))
    spy(tmp_path / "d", tmp_path / "run")
    assert evaluate(tmp_path / "run").images == 6
    with pytest.raises(ValueError, match=r"trained on every one.*--seen"):
        evaluate(tmp_path / "run", tmp_path / "d/train")


def test_a_run_with_only_its_recipe_is_scored_on_its_held_out_part(shown, tmp_path):
    data, out = noise(tmp_path / "d", range(40)), tmp_path / "run"
    spy(data, out, holdout=0.2)
    (out / "checkpoint.safetensors").unlink()
    assert evaluate(out).images == evaluate(out, data).images == 8
    with pytest.raises(ValueError, match="--data"):
        evaluate(save_model(load_model(out), tmp_path / "alone"))


def test_nothing_is_held_out_that_the_starting_model_trained_on(shown, tmp_path):
    def greys(levels):
        for level in levels:
            (folder := tmp_path / "d" / "ab"[level % 2]).mkdir(parents=True, exist_ok=True)
            Image.new("L", (8, 8), 3 * level).save(folder / f"{level}.png")
        return tmp_path / "d"

    spy(greys(range(40)), tmp_path / "first")
    shown[False].clear()
    spy(greys(range(40, 80)), init=tmp_path / "first", holdout=0.5)
    trained, validated = ({round(float(x[0].mean()), 3) for x in shown[k]} for k in (True, False))
    assert len(validated) > 10 and not trained & validated


def test_changed_validation_pictures_are_scored_again(shown, tmp_path):
    for split, count in {"train": 8, "val": 2}.items():
        for name, level in {"dark": 0, "light": 200}.items():
            (tmp_path / "d" / split / name).mkdir(parents=True)
            for i in range(count):
                pixels = np.random.default_rng([count, i]).integers(0, 50, (8, 8), np.uint8) + level
                Image.fromarray(pixels).save(tmp_path / "d" / split / name / f"{i}.png")
    before = spy(tmp_path / "d", tmp_path / "run", epochs=8, lr=0.3)
    shutil.move(tmp_path / "d/val/dark/0.png", tmp_path / "d/val/light/misfiled.png")
    after = spy(tmp_path / "d", tmp_path / "run", epochs=8, lr=0.3)
    assert [run.metrics[-1]["top1"] for run in (before, after)] == [1, 0.75]
    assert same_weights(before.model, after.model) and before.metrics[:-1] == after.metrics[:-1]
    scored = len(shown[False])
    spy(tmp_path / "d", tmp_path / "run", epochs=8, lr=0.3)
    assert len(shown[False]) == scored


def test_a_damaged_picture_alone_in_its_batch_costs_one_update(shown, tmp_path):
    noise(tmp_path / "d/train", range(5)), noise(tmp_path / "d/val", [6, 7])
    (tmp_path / "d/train/a/0.png").write_bytes(b"not an image")
    run = spy(tmp_path / "d", tmp_path / "run", epochs=2, batch_size=1)
    assert np.isnan(run.losses).sum() == 2 and len(run.losses) == 10 and len(run.skipped) == 1
    assert run.metrics[-1]["loss"] == pytest.approx(np.nanmean(run.losses[5:]))


def test_an_img_size_is_the_size_that_a_fine_tuned_model_reads():
    recipe = Recipe(model="globalmamba_micro", init="globalmamba_micro.imagenette")
    recipe, data = recipe.replace(model_args={"img_size": 192}), load_dataset()
    assert starting_model(recipe, data).task.size == 192
    assert starting_model(recipe.replace(task={"size": 48}), data).task.size == 48


def test_a_run_is_scored_with_its_own_reading_of_a_table(shown, tmp_path):
    rows = [
        f"{picture(tmp_path / 'd' / f'{i}.png', i).name},{'xy'[i % 2]},{'pq'[i < 10]}"
        for i in range(20)
    ]
    (tmp_path / "d/labels.csv").write_text("\n".join(["file,label,species", *rows]))
    run = spy(tmp_path / "d", tmp_path / "run", task={"label_column": "species"})
    assert run.model.class_names == ["p", "q"] and evaluate(tmp_path / "run").images == 2


def test_a_training_picture_in_your_own_val_is_not_scored(shown, tmp_path):
    data = tmp_path / "data"
    noise(data / "train", range(8))
    noise(data / "val", range(6, 12))
    run = spy(data, tmp_path / "run")
    assert len(shown[False]) == evaluate(tmp_path / "run").images == 4
    assert evaluate(run.model, data).top1 == run.metrics[-1]["top1"]
    assert evaluate(tmp_path / "run", data, seen=True).images == 6
    shutil.rmtree(data / "val")
    noise(data / "val", range(4))
    with pytest.raises(ValueError, match=r"for validation is also trained on.*holdout"):
        spy(data)
    assert spy(data, holdout=0.25).metrics


def test_class_folders_that_are_spelt_alike_are_refused(tmp_path):
    for seed, name in enumerate(["Cat", "cat", "dog"]):
        picture(tmp_path / name / "0.png", seed)
    with pytest.raises(ValueError, match=r"both 'cat' and 'Cat'.*task\.layout=folders"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, layout="folders").class_names == ["Cat", "cat", "dog"]
