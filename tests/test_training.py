import json
import pickle
import shutil

import pytest
import torch
from helpers import QUICK, ROOT, same_weights
from torch.utils.data import Subset, TensorDataset
from torchvision.datasets import ImageFolder

from saccade_nb import Recipe, evaluate, load_dataset, load_model, train
from saccade_nb.images import DATA
from saccade_nb.training.batches import Examples
from saccade_nb.training.progress import Progress
from saccade_nb.training.runs import hold_out


def quick(data, out=None, **overrides):
    return train(Recipe().replace(**QUICK).replace(**overrides), data, out, progress=False)


def test_a_run_learns_and_leaves_a_model_a_recipe_and_metrics(photos, tmp_path):
    run = quick(photos, tmp_path / "run", epochs=20, holdout=0.3)
    assert run.metrics[-1]["top1"] > 0.7 and len(run.losses) == 20 * 6
    saved = load_model(run.folder)
    assert same_weights(saved, run.model) and saved.task.size == 20
    assert saved.class_names == ["$trousers$", "<b>sneaker", "sac à main"]
    lines = (run.folder / "metrics.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines] == run.metrics
    assert same_weights(train(run.folder / "recipe.toml", progress=False).model, run.model)
    assert evaluate(saved, photos)._repr_png_().startswith(b"\x89PNG")


def test_the_seed_decides_the_run_and_the_workers_do_not(photos):
    first = quick(photos).model
    assert same_weights(first, quick(photos, workers=1).model)
    assert not same_weights(first, quick(photos, seed=1).model)


@pytest.mark.parametrize(
    "change",
    [
        {"task.loss_kind": "plain"}, {"task.flip": 0}, {"task.max_scale": 2},
        {"task.path": "golden"}, {"clip": 0.01}, {"optimizer": "muon"},
        {"warmup": 0.5}, {"weight_decay": 0}, {"backend": "reference"},
    ],
    ids=str,
)  # fmt: skip
def test_settings_take_effect(photos, change):
    assert quick(photos, **change).losses != quick(photos).losses


def test_examples_vary_by_epoch_and_travel_to_a_worker_without_weights(eye):
    first, second = (Examples(eye, eye.task, load_dataset(), epoch=epoch) for epoch in (0, 1))
    assert not torch.equal(first[0]["positions"], second[0]["positions"])
    sent = pickle.loads(pickle.dumps(first))
    assert torch.equal(sent[0]["positions"], first[0]["positions"])
    assert not list(sent.model.parameters()) and list(eye.parameters())


def test_held_out_pictures_are_apart_and_from_every_class(photos):
    training, held = hold_out(load_dataset(photos), 0.1)
    assert held.labels == [0, 0, 1, 1, 2, 2] and len(training) == 54
    assert not set(training.sources.indices) & set(held.sources.indices)


def test_torch_datasets(photos):
    named = quick(Subset(ImageFolder(photos), range(50))).model
    assert named.class_names[2] == "sac à main"
    numbered = TensorDataset(torch.rand(12, 1, 9, 9), torch.arange(12) % 4)
    assert evaluate(quick(numbered).model, numbered).confusion.sum(1).tolist() == [3] * 4
    with pytest.raises(ValueError, match="label 3, but there are 3 classes"):
        evaluate(named, numbered)


def test_labels_are_matched_by_name(photos, tmp_path):
    shutil.copytree(photos / "sac à main", tmp_path / "val" / "Bag")
    report = evaluate("mambaeye_micro.fashion", tmp_path / "val")
    assert report.confusion[8].sum() == report.images == 20 and report.top5 >= report.top1 > 0.5
    with pytest.raises(ValueError, match=r"does not know the class '\$trousers"):
        evaluate("mambaeye_micro.fashion", photos)


def test_the_batch_size_does_not_change_a_report(eye, photos):
    reports = [evaluate(eye, photos, size="native", batch_size=size) for size in (1, 64)]
    assert torch.equal(reports[0].confusion, reports[1].confusion)


def test_a_used_folder_is_refused_and_a_bad_run_leaves_no_folder(photos, tmp_path):
    with pytest.raises(FileExistsError, match="choose another"):
        quick(photos, photos)
    for change in [{"task.sise": 3}, {"backend": "abacus"}, {"model": "resnet"}]:
        with pytest.raises(ValueError, match="unknown"):
            quick(photos, tmp_path / "run", **change)
    assert not (tmp_path / "run").exists()


def test_an_interrupted_run_keeps_its_last_epoch(photos, tmp_path, monkeypatch):
    def interrupt(progress):
        if progress.metrics:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "updated", interrupt)
    with pytest.raises(KeyboardInterrupt):
        quick(photos, tmp_path / "run")
    assert len(load_model(tmp_path / "run").class_names) == 3


def test_a_loss_that_is_not_finite_stops_the_run(photos):
    with pytest.raises(FloatingPointError, match="lower lr"):
        quick(photos, lr=1e15)


@pytest.mark.parametrize("file", sorted((DATA / "recipes").iterdir()), ids=lambda file: file.stem)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_recipes_survive_a_round_trip_through_windows(file, encoding, tmp_path):
    recipe = Recipe.load(file.stem)
    (tmp_path / "r.toml").write_text(recipe.to_toml(), encoding=encoding, newline="\r\n")
    assert Recipe.load(tmp_path / "r.toml") == recipe


def test_recipe_format_1_still_opens(photos):
    """The file was written by the first release. Never regenerate it."""
    run = train(ROOT / "tests" / "formats" / "recipe_v1.toml", photos, progress=False)
    assert (run.recipe.lr, run.recipe.seed, run.model.arguments["dim"]) == (0.002, 7, 32)
    assert (run.model.task.loss_kind, run.model.task.min_scale) == ("plain", 0.9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epocs = 3", "did you mean 'epochs'"),
        ("epochs = 1.5", "must be a whole number"),
        ("epochs = true", "must be a whole number"),
        ("lr = nan", "lr is nan"),
        ("task = 3", "must be a table"),
        ("format_version = 2", "upgrade"),
        ("lr = 0,1", "line 1"),
    ],
)
def test_bad_recipe_files_are_explained(text, message, tmp_path):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(ValueError, match=rf"r\.toml: .*{message}"):
        Recipe.load(tmp_path / "r.toml")
