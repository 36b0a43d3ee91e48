"""Programs, lessons and runs made with the release still work. Never record its folder again."""

import ast
import json
import shutil
from pathlib import Path
from pkgutil import resolve_name

import pytest
import surface
import torch
from helpers import close
from safetensors.torch import load_file

from saccade_nb import Recipe, load_model
from saccade_nb.cli import main
from saccade_nb.training._corrections import uncorrected
from saccade_nb.training.checkpoints import differences
from saccade_nb.training.recipes import parse_recipe

RELEASE = Path(__file__).parent / "0.1.0"


def recorded(table):
    return json.loads((RELEASE / f"{table}.json").read_text("utf-8"))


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


def test_every_name_is_where_it_was_and_takes_the_same_calls():
    broken = []
    for name, members in recorded("names").items():
        thing = resolve_name(name)
        for member, old in members.items():
            found = getattr(thing, member) if member else thing
            # A new pyramid reads all its bands. tests/frequency/test_pyramid.py has old weights.
            old = old and [each.replace("coarse_stages=2", "coarse_stages=None") for each in old]
            if old is not None and not takes_every_call(old, surface.parameters(found)):
                broken.append((name, member, old, surface.parameters(found)))
    assert broken == []


def test_every_import_in_its_lessons_works():
    statements = {
        ast.unparse(node)
        for cells in recorded("lessons").values()
        for node in ast.walk(ast.parse("\n".join(cells)))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("saccade_nb")
    }
    assert len(statements) > 100
    exec("\n".join(statements), {})


def test_every_command_keeps_its_flags():
    now = surface.commands()
    for name, flags in recorded("commands").items():
        assert flags.items() <= now[name].items(), name
        assert [f for f in flags if f[0] != "-"] == [f for f in now[name] if f[0] != "-"], name


@pytest.mark.parametrize("name", recorded("architectures"))
def test_an_architecture_is_built_as_it_was(name):
    old = recorded("architectures")[name]
    bands = {key: value for key, value in old["arguments"].items() if key == "coarse_stages"}
    new = json.loads(json.dumps(surface.architecture(name, **bands)))
    assert new["weights"] == old["weights"]
    assert all(old[part].items() <= new[part].items() for part in ["arguments", "task"])


def test_a_shipped_recipe_still_names_the_same_run():
    for name, text in recorded("recipes").items():
        assert differences(parse_recipe(text), uncorrected(Recipe.load(name))) == [], name


@pytest.mark.parametrize("number", range(len(surface.PREDICTIONS)))
def test_predict_gives_the_same_results(number):
    expected = recorded("results")[f"predict {number}"]
    assert surface.predicted(*surface.PREDICTIONS[number]) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("name", surface.TRAININGS)
def test_train_gives_the_same_results(name):
    assert surface.trained(name) == pytest.approx(recorded("results")[f"train {name}"], abs=3e-4)


def test_the_same_command_finds_and_resumes_its_runs(tmp_path, monkeypatch, capsys):
    shutil.copytree(RELEASE / "runs", tmp_path / "runs")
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
