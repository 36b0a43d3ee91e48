"""A user's own study: from Python and from a file, what it runs again, and what it writes."""

import csv
import json
import re
import shutil

import pytest
import torch
from helpers import ROOT
from scipy import stats
from torch import nn
from torch.utils.data import TensorDataset

from saccade_nb import ImageTask, Recipe, evaluate, load_dataset, load_model, register_model
from saccade_nb.cli import main
from saccade_nb.experiments import _runner as runner
from saccade_nb.experiments import compare, load_results, run_experiment
from saccade_nb.experiments._measuring import take_reading
from saccade_nb.experiments.studies import Evaluation, load_study

SIZES = {"dim": 32, "depth": 1, "patch_size": 8}
EYE = Recipe(updates=6, model_args=SIZES, task={"size": 16, "steps": 8, "train_steps": 4})
EYE = EYE.replace(backend="torch")
ODD = ["_base $x$ 50%", "=A1 & [b]/\\c\x1b"]


class Memory(nn.Module):
    def __init__(self, dim):
        super().__init__()
        self.cell = nn.LSTM(dim, dim, batch_first=True)

    def forward(self, x):
        return self.cell(x)[0]


def corners(height, width, patch_size, steps, seed):
    return torch.tensor([[0, 0], [height - patch_size, width - patch_size]]).repeat(steps, 1)[
        :steps
    ]


@pytest.fixture
def flat():
    """A recipe for a linear model of 8 x 8 images, with a hidden layer of some `width`."""

    @register_model("flat", task=ImageTask(size=8, crop=1.0, min_area=1.0))
    def build(num_classes, width=4):
        return nn.Sequential(nn.Flatten(), nn.Linear(192, width), nn.Linear(width, num_classes))

    return lambda width=4, **keys: Recipe(
        model="flat", updates=8, model_args={"width": width}, **keys
    )


@pytest.fixture
def trained(monkeypatch):
    """The folders of the runs that are trained or reopened."""
    names, train = [], runner.train
    monkeypatch.setattr(runner, "train", lambda *a, **k: names.append(a[2].name) or train(*a, **k))
    return names


def test_each_run_is_an_ordinary_run_and_its_score_is_that_of_evaluate(flat, photos, tmp_path):
    arms = {"narrow": flat(), "wide": flat(16)}
    results = compare(arms, photos, tmp_path / "out", [0, 1, 2], progress=False, holdout=0.4)
    rows = results.rows()
    assert [(row["arm"], row["seed"]) for row in rows] == [(a, s) for a in arms for s in range(3)]
    for row in rows:
        report = evaluate(tmp_path / "out/runs/{arm}-{seed}".format(**row), progress=False)
        assert (row["top1"], row["pictures"]) == (pytest.approx(report.top1, abs=1e-4), 24)
    assert [rows[0][key] for key in ["parameters", "macs"]] == [193 * 4 + 5 * 3, 192 * 4 + 4 * 3]
    ((claim, _, gaps, _),) = results.findings
    scores = (100 * results.top1(arm).double().numpy() for arm in ["wide", "narrow"])
    (gap,), (low, high) = gaps.values(), stats.ttest_rel(*scores).confidence_interval()
    assert claim == "wide beats narrow" and json.loads(json.dumps(rows)) == rows
    assert gap[:2] == pytest.approx(((high + low) / 2, (high - low) / 2), abs=1e-3)
    assert "wide has 4 times the parameters and 4 times the multiply-adds of narrow" in str(results)
    assert load_results(tmp_path / "out").rows() == rows


def test_more_seeds_or_arms_run_only_what_is_missing(flat, photos, tmp_path, trained):
    def run(arms, seeds):
        trained.clear()
        return compare(arms, photos, tmp_path / "out", seeds, progress=False)

    arms = {"a": flat(), "b": flat(5)}
    first = run(arms, [0])
    assert trained == ["a-0", "b-0"] and "too few seeds" in str(first)
    run(arms | {"c": flat(6)}, [0, 1])
    assert trained == ["c-0", "a-1", "b-1", "c-1"]
    fewer = run({"c": flat(6), "a": flat()}, [0, 1])
    assert trained == [] and [each.claim for each in fewer.findings] == ["a beats c"]
    assert len(fewer.runs) == 6 and fewer.rows()[2] == first.rows()[0]
    with pytest.raises(FileExistsError, match=r"other results for b \(model_args.width was 5"):
        run({"a": flat(), "b": flat(7)}, [2])
    assert trained == []


def test_a_dataset_will_do_and_no_folder_is_needed(flat, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = torch.arange(60) % 2
    data = TensorDataset(torch.rand(60, 3, 8, 8) / 2 + labels[:, None, None, None] / 2, labels)
    results = compare({"still": flat(lr=0.0), "learns": flat(lr=0.02)}, data, progress=False)
    assert results.top1("learns").tolist() == [1, 1, 1] and results.rows()[0]["pictures"] == 6
    assert not any(tmp_path.iterdir())


def test_a_mixer_and_a_path_of_ones_own_beside_a_model_that_takes_no_glimpses(flat, tmp_path):
    arms = {"mamba": EYE, "lstm": EYE.replace(model_args={"mixer": Memory}), "flat": flat()}
    read = {"paths": ["golden", corners], "pictures": 40, "progress": False}
    data = load_dataset("fashion_mini").subset(range(400))
    results = compare(arms, data, tmp_path, [0], steps=4, **read)
    assert [row["path"] for row in results.rows()] == [*["golden", "corners"] * 2, None, None]
    assert list(results.findings[0].gaps) == ["along golden", "along corners"]
    assert isinstance(load_model(tmp_path / "runs/lstm-0").mamba2_net.layers[0].mixer, Memory)
    macs = results.rows()[2]["macs"]
    assert macs == 4 * ((192 + 64) * 32 + 8 * 32 * 32 + 32 * 10)  # first layer, gates, head
    longer = compare(arms, data, tmp_path, [0], steps=8, **read)  # read again, and not mistaken
    assert longer.measured("lstm", "steps", path="golden")[0, -1] == 8
    assert longer.rows()[2]["macs"] == 2 * macs
    assert longer._repr_png_().startswith(b"\x89PNG")


def test_a_reading_stops_where_evaluate_does():
    model, data = load_model("fovea_micro.imagenette"), load_dataset("flowers_mini", "test")
    data = type(data)(data.sources, data.labels, model.class_ids[:5]).subset(range(0, 100, 4))
    costs = []
    for stop_at in [None, 0.3]:
        model.task = model.task.changed(stop_at=stop_at, steps=96)
        reading, report = take_reading(model, data, Evaluation(), 0), evaluate(model, data)
        assert reading["top1"][-1] == pytest.approx(report.top1, abs=1e-4)
        costs.append(reading["macs"])
    assert reading["confidence"][-1] < 0.6 and costs[1] < costs[0]


def test_names_stay_text_in_every_output(flat, photos, tmp_path):
    arms = dict(zip([*ODD, "A", "a"], [flat(), flat(5), flat(6), flat(7)]))
    results = compare(arms, photos, tmp_path / "out", [0, 1], progress=False, updates=1)
    assert len({each.name.lower() for each in (tmp_path / "out/runs").glob("[!.]*")}) == 8
    assert "\x1b" not in str(results)
    with results.to_csv(tmp_path / "a.csv").open(encoding="utf-8-sig") as file:
        assert [row["arm"] for row in csv.DictReader(file)][1:3] == [ODD[0], r"'=A1 & [b]/\c\x1b"]
    with pytest.raises(FileExistsError):
        results.to_csv(tmp_path / "a.csv")
    latex = results.to_latex()
    assert r"\_base \$x\$ 50\% & 2 &" in latex and r"=A1 \& {[}b{]}/\textbackslash{}c" in latex
    assert all(finding.verdict in latex for finding in results.findings)
    assert results.save_plot(tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    assert results.save_plot(tmp_path / "a.svg").read_text().count(f"<!-- {ODD[0]} -->") == 1


@pytest.mark.parametrize(
    ("arms", "options", "message"),
    [
        ({}, {}, "at least one arm"),
        ({"a": EYE}, {"seeds": []}, "at least one seed"),
        ({"a": EYE, "b": EYE.replace(seed=3)}, {}, "a and b have the same recipe"),
        ({"a": EYE, "b": EYE.replace(lr=0.1)}, {"lr": 0.2}, "lr tells a from b"),
        ({"a": EYE, "b": EYE.replace(holdout=0.2)}, {}, "scored on the same images"),
        ({"a": EYE, "b": EYE.replace(data="flowers_mini")}, {}, "scored on the same images"),
        ({"a": EYE, "b": EYE.replace(model_args={"dims": 3})}, {}, "in b, .*did you mean 'dim'"),
        ({"a": EYE, "b": EYE.replace(model_args={"mixer": "gru"})}, {}, "unknown mixer 'gru'"),
        ({"a": EYE, "b": EYE.replace(model_args={"mixer": lambda d: d})}, {}, "register_mixer"),
        ({"a": EYE.replace(init="b"), "b": EYE.replace(init="a")}, {}, "starts from itself"),
        ({"a": EYE, "b": "upernet_vmamba_micro"}, {"data": "fashion_mini"}, "tasks|pictures"),
        ({"a": EYE}, {"paths": ["goldn"]}, "did you mean 'golden'"),
        ({"a": Recipe(model="vim_micro")}, {"steps": 4}, "no arm does"),
        ({"a": EYE}, {"claims": {"It wins": {"first": "a", "second": "b"}}}, "arm in 'It wins'"),
    ],
)
def test_a_mistake_is_refused_before_any_work(arms, options, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        compare(arms, out=tmp_path / "out", **options)
    assert not any(tmp_path.iterdir())


def test_arms_that_are_the_same_in_effect_are_named(flat, photos):
    arms = {"a": flat(), "b": flat(teacher="unused")}
    assert "gave the very same results" in str(compare(arms, photos, seeds=[0], progress=False))


def test_a_study_file_from_the_command_line(tmp_path, monkeypatch, capsys):
    text = (ROOT / "tests/formats/study_v1.toml").read_text()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "my study.toml").write_text(text, "utf-16", newline="\r\n")
    words = ["experiment", "my study.toml", "--csv", "a.csv", "--latex", "a.tex", "--plot", "a.pdf"]
    assert main(words) == 0
    results = load_results("results/my study/my study.json")
    assert str(results) in capsys.readouterr().out and len(results.rows()) == 3 * 2 * 2
    assert (tmp_path / "a.tex").read_text() == results.to_latex()
    stored = load_results(ROOT / "tests/formats/results_v2.json")
    assert [row["macs"] for row in results.rows()] == [row["macs"] for row in stored.rows()]
    assert main(words) == 1 and "will not overwrite a.csv" in capsys.readouterr().err
    assert main([*words[:2], "--json"]) == 0
    assert len([*map(json.loads, capsys.readouterr().out.splitlines())]) == 12
    shutil.rmtree("results/my study/runs")
    assert run_experiment("my study.toml").rows() == results.rows()


def test_results_of_format_2_open():
    file = ROOT / "tests/formats/results_v2.json"
    results = load_results(file)
    assert results.runs == json.loads(file.read_text())["runs"]
    assert {each.claim: list(each.gaps) for each in results.findings} == {
        "Depth helps": ["at 16 pixels", "at 24 pixels"],
        "More training helps": ["at 24 pixels"],
    }
    gap = float(results.top1("two layers", 24).mean() - results.top1("one layer", 24).mean())
    assert results.findings[0].gaps["at 24 pixels"].difference == pytest.approx(100 * gap, abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed = [0]", "did you mean 'seeds'"),
        ("seeds = 3", "seeds is 3, but must be a list"),
        ("format_version = 2", "upgrade saccade_nb"),
        ("[arms.a]\nepocs = 3", "in a, unknown recipe key 'epocs'"),
        ("[arms.a]\nseed = 3", "list its seeds at the top"),
        ("[arms]\na = 3", "must be a table"),
        ("[arms]\na = 'mambaeye_mikro'", "did you mean 'mambaeye_micro'"),
        ("[arms.a]\nmodel = vim_micro", "put text in quotes"),
        ("[read]\nsizes = 64", "must be a list"),
    ],
)
def test_a_mistake_in_a_file_is_named(text, message, tmp_path):
    (file := tmp_path / "study.toml").write_text(text)
    with pytest.raises(ValueError, match=f"{re.escape(str(file))}: .*{message}"):
        load_study(file)
