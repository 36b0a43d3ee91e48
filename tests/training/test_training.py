import json
import pickle
import shutil

import pytest
import torch
from helpers import close, quick, same_weights
from torch.utils.data import Subset, TensorDataset
from torchvision.datasets import ImageFolder

from saccade_nb import evaluate, load_dataset, load_model, sweep, train
from saccade_nb.inputs.datasets import hold_out
from saccade_nb.ssm.backends import resolve_backend
from saccade_nb.training.batches import Examples, Order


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


def test_the_recipes_back_end_is_the_one_in_use(photos):
    seen = set()

    def criterion(logits, labels):
        seen.add(resolve_backend())
        return torch.nn.functional.cross_entropy(logits, labels)

    quick(photos, updates=1, backend="reference", **{"task.criterion": criterion})
    assert seen == {"reference"}


@pytest.fixture(scope="module")
def usual():
    """Holds the losses with no setting changed, which every case below shares."""
    return {}


@pytest.mark.parametrize(
    "change",
    [
        {"task.loss_kind": "plain"}, {"task.flip": 0}, {"task.max_scale": 2},
        {"task.path": "golden"}, {"clip": 0.01}, {"optimizer": "muon"},
        {"warmup": 0.5}, {"weight_decay": 0},
        {"schedule": "step"}, {"schedule": "linear"}, {"precision": "bf16"}, {"precision": "fp16"},
        {"task.roam": 1}, {"task.random_crop": 1}, {"task.jitter": 0.4},
        {"task.blur": 1}, {"task.perspective": 1}, {"task.erase": 1}, {"task.rand_augment": 9},
    ],
    ids=str,
)  # fmt: skip
def test_settings_take_effect(photos, change, usual):
    usual["losses"] = usual.get("losses") or quick(photos, updates=6).losses
    assert quick(photos, updates=6, **change).losses != usual["losses"]


def test_examples_vary_by_epoch_and_travel_to_a_worker_without_weights(eye, photos):
    examples = Examples(eye, eye.task, load_dataset(photos))
    first, second = (examples[Order([0], epoch)].batch for epoch in (0, 1))
    assert not torch.equal(first["positions"], second["positions"])
    assert first["images"].dtype == torch.uint8
    sent = pickle.loads(pickle.dumps(examples))
    assert torch.equal(sent[Order([0], 0)].batch["positions"], first["positions"])
    assert not list(sent.model.parameters()) and list(eye.parameters())


def test_held_out_pictures_are_apart_and_from_every_class(photos):
    training, held = hold_out(load_dataset(photos), 0.1)
    assert held.labels == [0, 0, 1, 1, 2, 2] and len(training) == 54
    assert not set(training.sources.indices) & set(held.sources.indices)


def test_torch_datasets(photos):
    named = quick(Subset(ImageFolder(photos), range(50))).model
    assert named.class_names[2] == "sac à main"
    numbered = TensorDataset(torch.rand(12, 1, 9, 9), torch.arange(12) % 4)
    assert evaluate(quick(numbered).model, numbered, seen=True).confusion.sum(1).tolist() == [3] * 4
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


def test_accumulation_changes_nothing_even_with_more_pieces_than_pictures(photos):
    whole = torch.tensor(quick(photos).losses)
    for pieces in [3, 11]:
        close(torch.tensor(quick(photos, accumulate=pieces).losses), whole)


def test_the_average_is_published_and_does_not_steer_the_run(photos):
    plain, averaged = quick(photos), quick(photos, ema=0.9)
    assert plain.losses == averaged.losses and not same_weights(plain.model, averaged.model)


def test_updates_and_validate_every(photos):
    run = quick(photos, updates=17, validate_every=2)
    assert [(line["epoch"], line["updates"]) for line in run.metrics] == [(2, 14), (3, 17)]


@pytest.mark.parametrize("setting", ["mixup", "cutmix", "greyscale"])
def test_whole_picture_augmentation_takes_effect(setting):
    data = TensorDataset(torch.rand(12, 3, 9, 9), torch.arange(12) % 2)
    options = {"epochs": 2, "model_args": {"depth": 1}, "progress": False}
    runs = [train("vim_micro", data, task={setting: value}, **options) for value in (0, 1)]
    assert runs[0].losses != runs[1].losses


@pytest.mark.parametrize(
    "recipe", ["mambaeye_micro", "fovea_micro", "saccade_micro", "globalmamba_plain_micro"]
)
def test_specks_and_panoramas_train_under_every_augmentation(recipe):
    shapes = [(1, 1), (2, 3), (5, 5), (3, 4000), (900, 4)] * 2
    data = [(torch.rand(3, *shape), i % 2) for i, shape in enumerate(shapes)]
    task = dict.fromkeys(["jitter", "greyscale", "blur", "perspective", "erase", "rand_augment"], 1)
    run = train(recipe, data, epochs=2, task=task, model_args={"depth": 1}, progress=False)
    assert torch.tensor(run.losses).isfinite().all()


@pytest.mark.parametrize("workers", [0, 1])
def test_unreadable_pictures_are_skipped_and_named_once(photos, caplog, workers):
    whole = (photos / "sac à main/1.png").read_bytes()
    for n, name in enumerate(["0 empty.jpg", "zz text.png", "cut é.png"]):
        (photos / "sac à main" / name).write_bytes(whole[: 60 + n])
    run = quick(photos, workers=workers, batch_size=8, accumulate=8 - 7 * workers, holdout=0.5)
    assert len(run.skipped) == 3 and caplog.text.count("cut é.png") == 1
    report = evaluate(run.model, photos, seen=True)
    assert (report.images, len(report.skipped)) == (60, 3)


def test_a_folder_with_no_readable_picture(photos):
    for file in photos.rglob("*.png"):
        file.write_bytes(b"")
    with pytest.raises(ValueError, match=r"no training image can be read: .*\.png"):
        quick(photos)


def test_the_held_out_part_can_be_scored_again(photos):
    run = quick(photos, holdout=0.3)
    report = evaluate(run.model, photos, holdout=0.3)
    assert (report.images, report.top1) == (18, run.metrics[-1]["top1"])


def test_a_report_has_every_step_and_a_sweep_every_reading(photos, tmp_path):
    model, data = load_model("mambaeye_micro.fashion"), load_dataset().subset(range(100))
    report = evaluate(model, data)
    assert len(report.by_step) == 64 and report.by_step[-1] == pytest.approx(report.top1)
    assert evaluate(model, data, steps=3).top1 == pytest.approx(float(report.by_step[2]))
    result = sweep(model, data, [14, 28], ["raster", "random"])
    assert result.top1[1, 1] == pytest.approx(report.top1) and result.top1[1, 0] < report.top1
    assert [(row["path"], row["size"]) for row in result.rows()][1] == ("raster", 28)
    assert result.save_plot(tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_stopping_in_a_batch_equals_stopping_alone():
    model, data = load_model("mambaeye_micro.fashion"), load_dataset().subset(range(20))
    alone, batched = (evaluate(model, data, steps=150, stop_at=0.8, batch_size=n) for n in (1, 20))
    assert 1 < alone.glimpses == batched.glimpses < 150 and alone.top1 == batched.top1


def test_tensorboard_gets_the_scores(photos, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    run = quick(photos, tmp_path / "run", trackers="tensorboard")
    events = EventAccumulator(str(tmp_path / "run" / "logs")).Reload().Scalars("validation/top1")
    assert [e.value for e in events] == pytest.approx([line["top1"] for line in run.metrics])
    with pytest.raises(ValueError, match="'tensorbored' is not available"):
        quick(photos, tmp_path / "other", trackers="tensorbored")


@pytest.mark.full
def test_a_compiled_run_equals_an_eager_one(photos):
    compiled, eager = (quick(photos, compile=flag, updates=3) for flag in (True, False))
    close(torch.tensor(compiled.losses), torch.tensor(eager.losses), 1e-3)
