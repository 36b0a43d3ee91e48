"""What a release showed still works, or the changelog says what to do. Never record one again."""

import json
import re
import shutil
from pathlib import Path

import pytest
import surface
import torch
from helpers import ROOT, close
from safetensors.torch import load_file

from saccade_nb import Recipe, __version__, load_model, train
from saccade_nb.cli import main
from saccade_nb.training.checkpoints import differences
from saccade_nb.training.recipes import parse_recipe

HERE = Path(__file__).parent
FIRST, LAST = HERE / "0.1.0", HERE / "0.1.0-4f27864"  # both called themselves 0.1.0
CHANGELOG = (ROOT / "CHANGELOG.md").read_text("utf-8")
QUOTED = " ".join(re.findall(r"`([^`]+)`", CHANGELOG))


def recorded(table, release=LAST):
    return json.loads((release / f"{table}.json").read_text("utf-8"))


def named(word):
    """Whether the changelog has `word` in code."""
    return re.search(rf"(?<![\w-]){re.escape(word)}(?![\w-])", QUOTED) is not None


def takes_every_call(old, new):
    """Whether the parameters `new` begin as `old` did, and ask for nothing more."""
    placed = [[p for p in each if not p.startswith("*")] for each in (old, new)]
    in_place = all(now == was or now.startswith(f"{was}=") for was, now in zip(*placed))
    named = {p.removeprefix("*, ") for p in new}
    kept = all(p.removeprefix("*, ") in named for p in old if p.startswith("*"))
    added = [p for p in new if p not in old and "=" not in p and p.startswith("*, ")]
    optional = all("=" in p for p in placed[1][len(placed[0]) :])
    return len(placed[1]) >= len(placed[0]) and in_place and kept and optional and not added


@pytest.mark.parametrize(
    ("new", "fine"),
    [
        (["a", "b=1", "c=2", "*, d=3", "*, e=4"], True),
        (["a=0", "b=1", "d=3"], True),
        (["a", "b=2", "*, d=3"], False),
        (["a", "c=2", "b=1", "*, d=3"], False),
        (["a", "*, b=1", "*, d=3"], False),
        (["a", "b=1"], False),
        (["a", "b=1", "*, d=3", "*, e"], False),
    ],
)
def test_the_comparison_of_signatures(new, fine):
    assert takes_every_call(["a", "b=1", "*, d=3"], new) == fine


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (\S+)", CHANGELOG, re.M)[1] == __version__


def test_every_name_is_where_it_was_and_takes_the_same_calls():
    broken = []
    for name, members in recorded("names").items():
        module, _, own = name.removeprefix("saccade_nb.").partition(":")
        try:
            thing = surface.imported(name)
        except (ImportError, AttributeError):
            broken += [] if named(own) or named(f"saccade_nb.{module}") else [name]
            continue
        for member, old in members.items():
            if member and not hasattr(thing, member):
                broken += [] if named(member) else [f"{name}.{member}"]
            elif old is not None:
                new = surface.parameters(getattr(thing, member) if member else thing)
                changed = [re.search(r"\w+", each)[0] for each in old if each not in new]
                said = named(member or own) or (changed and all(map(named, changed)))
                if not (takes_every_call(old, new) or said):
                    broken.append(f"{name}.{member} took {old}, and takes {new}")
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize("name", recorded("attributes"))
def test_a_model_keeps_its_attributes(name):
    gone = set(recorded("attributes")[name]) - surface.attributes(name)
    assert [each for each in gone if not named(each)] == []


def test_every_command_keeps_its_flags():
    now = surface.commands()
    for name, flags in recorded("commands").items():
        changed = [flag for flag, _ in flags.items() - now[name].items()]
        assert [flag for flag in changed if not named(flag)] == [], name
        assert [f for f in flags if f[0] != "-"] == [f for f in now[name] if f[0] != "-"], name


@pytest.mark.parametrize("name", recorded("architectures"))
def test_an_architecture_is_built_as_it_was(name):
    old, new = recorded("architectures")[name], json.loads(json.dumps(surface.architecture(name)))
    assert new["weights"] == old["weights"]
    for part in ["arguments", "task"]:
        changed = [key for key, value in old[part].items() if new[part].get(key, ...) != value]
        assert [key for key in changed if not named(key)] == []


def test_the_first_pyramids_can_still_be_built():
    for name, old in recorded("architectures", FIRST).items():
        if name.endswith("_micro") and old["arguments"].get("coarse_stages"):
            assert surface.architecture(name, coarse_stages=2)["weights"] == old["weights"]


def test_a_shipped_recipe_still_names_the_same_run():
    for text in recorded("recipes", FIRST).values():
        assert parse_recipe(text).model
    for name, text in recorded("recipes").items():
        changes = differences(parse_recipe(text), Recipe.load(name))
        assert named(name) or all(named(each.split()[0]) for each in changes), (name, changes)


@pytest.mark.parametrize("name", recorded("results"))
def test_a_shipped_model_gives_the_same_answer(name):
    expected = recorded("results")[name]
    assert surface.predicted(name, "tulips", {}) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("number", range(len(surface.PREDICTIONS)))
def test_predict_gives_the_same_results(number):
    expected = recorded("results", FIRST)[f"predict {number}"]
    assert surface.predicted(*surface.PREDICTIONS[number]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", surface.TRAININGS)
def test_train_gives_the_same_results(name):
    expected = recorded("results", FIRST)[f"train {name}"]
    assert surface.trained(name) == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize(
    "stored", sorted(HERE.glob("*/half_done/*/")), ids=lambda run: f"{run.parts[-3]} {run.name}"
)
def test_a_half_done_run_resumes_from_its_own_recipe(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "data", tmp_path / "data"))
    out, unbroken = shutil.copytree(stored, Path("run")), recorded(stored.name, stored.parent)
    begun = load_file(out / "checkpoint.safetensors")["losses"].tolist()
    before, weights = load_model(out), load_file(out / "model.safetensors")
    assert before.state_dict().keys() == weights.keys() and 0 < len(begun) < len(unbroken)
    run = train(out / "recipe.toml", out=out, progress=False)
    assert run.losses[: len(begun)] == begun and run.losses == pytest.approx(unbroken, abs=1e-3)
    assert load_model(out).config == before.config
    assert train(out / "recipe.toml", out=out, progress=False).losses == run.losses


def test_the_same_command_finds_and_resumes_its_runs(tmp_path, monkeypatch, capsys):
    shutil.copytree(FIRST / "runs", tmp_path / "runs")
    monkeypatch.chdir(tmp_path)
    finished, half_done = sorted(Path("runs").iterdir())
    before = load_file(finished / "checkpoint.safetensors")
    assert main(surface.TRAIN_COMMAND) == 0
    assert "resuming: 4 of 6" in capsys.readouterr().err
    assert sorted(Path("runs").iterdir()) == [finished, half_done]
    close(load_file(half_done / "checkpoint.safetensors")["losses"], before["losses"])
    for name, weight in load_model(half_done).state_dict().items():
        close(weight, before[f"published/{name}"], 2e-3)

    assert main([*surface.TRAIN_COMMAND, "--out", str(finished)]) == 0
    assert "resuming: 6 of 6" in capsys.readouterr().err
    after = load_file(finished / "checkpoint.safetensors")
    assert all(torch.equal(after[name], before[name]) for name in before)
