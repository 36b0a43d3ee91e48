"""Our own studies' command: what it writes, what it shares, how it resumes, and what it refuses."""

import json
import math
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from helpers import ROOT, interrupt, picture
from scipy import stats

from saccade_nb import create_model, evaluate, load_dataset, load_model
from saccade_nb.cli import main
from saccade_nb.experiments import _runner as runner
from saccade_nb.experiments import load_results, run_experiment
from saccade_nb.experiments._measuring import take_reading
from saccade_nb.experiments.claims import comparisons_of
from saccade_nb.experiments.scales import load_scale
from saccade_nb.experiments.studies import OURS, Evaluation, load_study
from saccade_nb.experiments.verdicts import Gap, verdict_on
from saccade_nb.training import Recipe
from saccade_nb.training.checkpoints import differences
from saccade_nb.zoo.migrations import fingerprint


def only(name, *arms):
    study = load_study(name, "quick")
    return replace(study, arms={arm: study.arms[arm] for arm in arms}, claims={})


def quickly(name, out, seeds=(0,), arms=(), data=None, **overrides):
    if not arms:
        return run_experiment(name, "quick", data, out, seeds=seeds, progress=False, **overrides)
    (file,) = runner.run_together([only(name, *arms)], data, out, None, seeds, False, overrides)
    return load_results(file)


def scores(results):
    return [{key: r["confidence"] for key, r in run["readings"].items()} for run in results.runs]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("results")
    return folder, quickly("loss", folder, seeds=(0, 1))


def test_a_results_file_says_how_it_was_made(finished):
    content = json.loads((finished[0] / "loss.json").read_text())
    assert (content["scale"], content["seeds"], len(content["runs"])) == ("quick", [0, 1], 4)
    for run in content["runs"]:
        assert Recipe(**run["recipe"]).seed == run["seed"] and run["updates"] == 12
        assert run["machine"]["cpu"] and run["seconds"]["cpu"] > 0
    assert str(finished[0]) not in json.dumps(content)


def test_the_printed_gap_is_that_of_the_saved_models(finished):
    folder, results = finished
    test = load_dataset("fashion_mini", "test")
    model = load_model(folder / "runs" / "shallow-1")
    reading = take_reading(model, test, Evaluation(1000, "golden", 16, 16), seed=1)
    report = evaluate(model, test, "golden", steps=16, size=16, seed=1)
    assert reading["top1"] == pytest.approx(report.by_step.tolist(), abs=1e-4)
    gap = results.findings[0].gaps["at 32 pixels"]
    by_hand = results.top1("shallow", 32).mean() - results.top1("shallow_plain_loss", 32).mean()
    assert gap.difference == pytest.approx(100 * float(by_hand), abs=1e-3) and gap.seeds == 2
    assert results.findings[0].paper["at 16 pixels"] == pytest.approx(66.2 - 61.9)


def test_an_interrupted_experiment_ends_as_an_unbroken_one(finished, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, after=5)
        quickly("loss", tmp_path)
    assert not (tmp_path / "loss.json").exists()
    assert scores(quickly("loss", tmp_path)) == scores(finished[1])[::2]


def test_results_alone_are_enough_to_carry_on(finished, tmp_path, monkeypatch):
    shutil.copy(finished[0] / "loss.json", tmp_path)
    trained, train = [], runner.train
    monkeypatch.setattr(
        runner, "train", lambda *a, **k: trained.append(a[2].name) or train(*a, **k)
    )
    assert len(quickly("loss", tmp_path).runs) == 4
    results = quickly("depth", tmp_path, arms=["shallow", "middle"])
    assert trained == ["middle-0"] and scores(results)[1] == scores(finished[1])[0]
    assert "too few seeds" in repr(results) and "not run" in repr(results)
    assert results._repr_png_().startswith(b"\x89PNG")


def test_other_settings_never_mix_with_stored_results(finished, photos):
    folder, before = finished[0], (finished[0] / "loss.json").read_bytes()
    with pytest.raises(FileExistsError, match=r"lr was 0\.004, not 0\.1"):
        quickly("loss", folder, lr=0.1)
    with pytest.raises(FileExistsError, match="another scale"):
        run_experiment("order", "laptop", "fashion_mini", folder)
    for split in ["train", "val"]:
        shutil.copytree(photos, photos.parent / "split" / split)
    with pytest.raises(FileExistsError, match="another data set"):
        quickly("loss", folder, data=photos.parent / "split")
    assert (folder / "loss.json").read_bytes() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("los", "did you mean 'loss'"),
        ("loss --scale paper", "names no data"),
        ("cnn --scale paper", "has no paper scale"),
        ("layout --data imagenette", "makes its own images"),
        ("loss --data nowhere", "neither a folder"),
        ("loss --scale quick --seeds -1", "seed is -1"),
        ("loss --scale quick epocs=3", "did you mean 'epochs'"),
        ("loss --scale quick seed=3", "sets seed itself"),
        ("loss --scale quick task.loss_kind=plain", "task.loss_kind tells shallow from"),
        ("bands --scale quick model_args.bands=2", "model_args.bands tells plain_1 from plain_2"),
        ("distillation --scale quick distill=0", "distill tells deep from deep_distilled"),
        ("loss --scale quick task.size=32", "task.size would change training alone"),
        ("loss --scale quick task.path=golden", "task.path would change training alone"),
        ("cnn --scale quick model_args.depth=2", "in cnn_large, unknown argument"),
        ("all --scale quick --csv all.csv", "is for one study"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(words, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["experiment", *words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not any(tmp_path.iterdir())


def test_the_layout_keeps_its_own_pictures_beside_the_users(tmp_path):
    both = [only("layout", "ring_1"), only("order", "plain_1")]
    for _ in range(2):  # the second time, each finds the other's file in the folder
        files = runner.run_together(
            both, "flowers_mini", tmp_path, None, [0], False, {"updates": 2}
        )
    assert [load_results(file).data["name"] for file in files] == ["fashion_ring", "flowers_mini"]


def test_a_released_folder_goes_on_with_the_pyramid_that_it_began(tmp_path):
    (run,) = quickly("serialization", tmp_path, arms=["pyramid_4"], updates=2).runs
    assert run["recipe"]["model_args"]["coarse_stages"] == "all"
    shutil.rmtree(tmp_path / "runs")
    content = json.loads((file := tmp_path / "serialization.json").read_text())
    del content["runs"][0]["recipe"]["model_args"]["coarse_stages"]  # as the release wrote it
    content["data"] = {"name": "fashion_mini", "digest": fingerprint(load_dataset("fashion_mini"))}
    content["format_version"] = 1
    file.write_text(json.dumps(content))
    first, second = quickly("serialization", tmp_path, (0, 1), ["pyramid_4"], updates=2).runs
    assert first["readings"] == content["runs"][0]["readings"]
    assert [run["recipe"]["model_args"]["coarse_stages"] for run in (first, second)] == [2, 2]


@pytest.mark.parametrize("changed", ["train", "val"])
def test_a_changed_picture_of_the_same_size_is_noticed(tmp_path, changed):
    for split in ["train", "val"]:
        for label in "ab":
            picture(tmp_path / "data" / split / label / "0.bmp", ord(label) + len(split))
    options = {"arms": ["plain_1"], "data": tmp_path / "data", "updates": 1}
    quickly("order", tmp_path / "out", **options)
    picture(tmp_path / "data" / changed / "a/0.bmp", 1)
    with pytest.raises(FileExistsError, match="another data set"):
        quickly("order", tmp_path / "out", **options)


def test_damaged_and_newer_results_are_named(tmp_path):
    for text, message in {
        "{": "damaged",
        "[]": "damaged",
        '{"format_version": 3}': "upgrade",
    }.items():
        (tmp_path / "loss.json").write_text(text)
        with pytest.raises(ValueError, match=message):
            load_results(tmp_path / "loss.json")
        with pytest.raises(ValueError, match=message):
            quickly("loss", tmp_path)
        assert (tmp_path / "loss.json").read_text() == text


def test_results_of_format_1_open():
    results = load_results(ROOT / "tests" / "formats" / "results_v1.json")
    stored = json.loads((ROOT / "tests" / "formats" / "results_v1.json").read_text())["runs"]
    assert results.runs == stored and len(results.findings) == 2
    assert results.top1(stored[0]["arm"])[0] == pytest.approx(
        stored[0]["readings"]["whole"]["top1"][0]
    )


@pytest.mark.parametrize(
    ("gaps", "verdict"),
    [
        ([(2, 1, 3), (5, 4, 3)], "reproduced"),
        ([(2, 1, 3), (1, 4, 3)], "not resolved at this scale"),
        ([(-1, 2, 3)], "not resolved at this scale"),
        ([(0, 0, 3)], "not resolved at this scale"),
        ([(2, 1, 3), (-3, 2, 3)], "contradicted"),
        ([(9, math.nan, 1)], "too few seeds to say"),
    ],
)
def test_verdicts(gaps, verdict):
    assert verdict_on(Gap(*gap) for gap in gaps) == verdict


def test_runs_that_share_a_seed_are_compared_in_pairs():
    results = load_results("serialization")
    (gap,) = results.findings[1].gaps.values()
    scores = (100 * results.top1(arm).double().numpy() for arm in ["pyramid_4", "pyramid_1"])
    low, high = stats.ttest_rel(*scores).confidence_interval()
    assert gap.margin == pytest.approx((high - low) / 2, abs=1e-3)


@pytest.mark.parametrize("scale", ["laptop", "paper"])
def test_compared_arms_have_equal_training_and_size(scale):
    arms, sizes = load_scale(scale).arms, {}
    for name, recipe in arms.items():
        with torch.device("meta"):
            classes = 1000 if scale == "paper" else 10
            model = create_model(recipe.model, num_classes=classes, **recipe.model_args)
        model.task.changed(**recipe.task)
        sizes[name] = sum(weight.numel() for weight in model.parameters())
    for study in load_scale(scale).studies:
        assert study.recipes == {arm: arms[arm] for arm in study.recipes}  # so runs can be shared
        paths, read = ([*dict.fromkeys(each)] for each in [*zip(*study.readings)][1:3])
        found = comparisons_of(study.claims, [*study.arms], paths, read)
        for claim, sides in ((c, sides) for c, own in found.items() for sides in own.values()):
            pair = [side.arm for side in sides]
            if "fine-tuning" not in claim.lower():
                for key in ["data", "epochs", "batch_size", "optimizer", "lr", "weight_decay"]:
                    assert getattr(arms[pair[0]], key) == getattr(arms[pair[1]], key), pair
            if "Deeper" not in claim:
                assert sizes[pair[0]] == pytest.approx(sizes[pair[1]], rel=0.07), pair


@pytest.mark.parametrize("name", OURS)
def test_the_shipped_results_are_of_todays_recipes(name):
    results, study = load_results(name), load_study(name)
    seeds = range(6 if name == "layout" else 3)
    wanted = {(arm, seed) for arm in study.arms for seed in seeds}
    assert {(run["arm"], run["seed"]) for run in results.runs} == wanted
    for run in results.runs:
        assert differences(Recipe(**run["recipe"]), study.recipe(run["arm"], run["seed"])) == []
        assert list(run["readings"]) == [reading.key for reading in study.readings]


@pytest.mark.full
def test_two_processes_share_every_quick_experiment(tmp_path):
    command = [sys.executable, "-m", "saccade_nb", "experiment", "all", "--scale", "quick"]
    logs = [tmp_path / f"{i}.log" for i in range(2)]
    with logs[0].open("w") as one, logs[1].open("w") as two:
        both = [subprocess.Popen(command, cwd=tmp_path, stdout=f, stderr=f) for f in (one, two)]
        assert [process.wait() for process in both] == [0, 0]
    for name in OURS:
        results = load_results(tmp_path / "results" / "quick" / f"{name}.json")
        assert len(results.runs) == 2 * len(results.arms) and "too few" not in repr(results)
        assert all(repr(results) in log.read_text() for log in logs)
