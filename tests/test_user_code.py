"""`--import`: a user's own mixer, path and model reach every command and its workers."""

import json
import multiprocessing
import sys

import pytest
import torch

from saccade_nb import create_model, load_model, register_mixer, save_model
from saccade_nb._util.user_code import HOMES
from saccade_nb.cli import main
from saccade_nb.eye import paths
from saccade_nb.zoo import registry

MODULE = """
import torch
from saccade_nb import create_model, register_mixer, register_model, register_path

@register_mixer
class Mean(torch.nn.Linear):
    def __init__(self, dim):
        super().__init__(dim, dim)

    def forward(self, x):
        return super().forward(x).cumsum(1)

register_path("still", lambda height, width, patch, steps, seed: torch.zeros(steps, 2).long())
register_model("my_eye",
    lambda num_classes: create_model("mambaeye_micro", num_classes=num_classes))
"""
SMALL = "mambaeye_micro --data fashion_mini --out run updates=1 task.size=16 task.steps=2"
SMALL += " task.train_steps=2 backend=torch"


@pytest.fixture
def forget(tmp_path, monkeypatch):
    """Undo what importing `mine` did, as if in a new process."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(paths, "_REGISTERED", {})
    (tmp_path / "mine.py").write_text(MODULE)

    def undo():
        sys.modules.pop("mine", None)
        for table in [HOMES, paths._REGISTERED, registry._REGISTERED, registry._MIXERS]:
            table.clear()

    yield undo
    undo()


@pytest.mark.parametrize("own", ["model_args.mixer=Mean", "task.path=still", "model=my_eye"])
def test_a_saved_model_names_its_module_and_never_imports_it(own, forget, tmp_path, capsys):
    assert main(["train", *SMALL.split(), own]) == 1
    assert main(["--import", "mine", "train", *SMALL.split(), own]) == 0
    forget()
    capsys.readouterr()
    assert main(["evaluate", "run"]) == 1 and "mine" not in sys.modules
    assert f"needs '{own.split('=')[1]}', which the module 'mine' reg" in capsys.readouterr().err
    assert main(["evaluate", "run", "--json", "--import", str(tmp_path / "mine.py")]) == 0
    last = json.loads((tmp_path / "run/metrics.jsonl").read_text())
    assert json.loads(capsys.readouterr().out)["top1"] == last["top1"]


@pytest.mark.full
def test_workers_that_are_not_forked_see_it_too(forget, monkeypatch, capsys):
    spawning = multiprocessing.get_context("spawn")
    monkeypatch.setattr(multiprocessing.context._default_context, "_actual_context", spawning)
    words = "--import mine evaluate mambaeye_micro.fashion --path still --steps 2 --json --workers"
    assert [main([*words.split(), workers]) for workers in "01"] == [0, 0]
    first, second = capsys.readouterr().out.splitlines()
    assert first == second


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("absent", None, "No module named 'absent'"),
        ("absent.py", None, "there is no such file"),
        ("broken", "x = 1\ny = z", "NameError: name 'z' is not defined (line 2)"),
        ("json", "", "Python has another json"),
    ],
)
def test_a_module_that_cannot_be_imported_gets_one_line(
    name, text, message, forget, tmp_path, capsys
):
    if text is not None:
        (tmp_path / f"{name}.py").write_text(text)
    assert main(["--import", name, "progress"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.parametrize("name", ["vim_micro", "globalmamba_micro", "upernet_vmamba_micro"])
def test_every_family_takes_a_mixer_by_name(name, tmp_path):
    register_mixer("linear", lambda dim: torch.nn.Linear(dim, dim))
    model = create_model(name, num_classes=2, mixer="linear")
    loaded = load_model(save_model(model, tmp_path))
    assert loaded.config == model.config and "mixer.weight" in " ".join(loaded.state_dict())
