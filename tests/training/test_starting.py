"""What a run says as it starts, `--dry-run`, and what `compile` reaches."""

import re
import tomllib

import pytest
import torch
from helpers import quick
from hypothesis import given
from hypothesis import strategies as st

from saccade_nb import Recipe
from saccade_nb.bench._doctor import _families
from saccade_nb.bench._samples import Trainer
from saccade_nb.cli import main

SMALL = "task.size=16 task.steps=4 task.train_steps=4 model_args.depth=1 backend=torch"


def test_a_run_opens_with_what_it_really_does(photos, capsys):
    words = f"{SMALL} batch_size=1024 micro_batch=512 updates=1 precision=bf16 device=cpu".split()
    assert (
        main(["train", "mambaeye_micro", "--data", str(photos), "--out", f"{photos}_run", *words])
        == 0
    )
    assert capsys.readouterr().err.splitlines()[1:6] == [
        "device   cpu",
        "numbers  bf16 (slow on most CPUs: try precision=fp32); back end torch",
        "data     54 images in 3 classes, and 6 to validate on",
        "batch    54 images, and not the recipe's 1,024: there are no more; 27 at a time",
        "updates  1, at 1 an epoch",
    ]
    quick(photos, updates=1)
    assert capsys.readouterr() == ("", "")


def test_a_dry_run_estimates_and_writes_nothing(photos, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    before, sizes = sorted(tmp_path.rglob("*")), []
    for more in ["batch_size=2", "batch_size=32 --out run trackers=tensorboard"]:
        words = f"{SMALL} --dry-run task.train_steps=64 {more}".split()
        assert main(["train", "mambaeye_micro", "--data", str(photos), *words]) == 0
        said = capsys.readouterr().out
        assert re.search(r"^time +about [\d.]+ \w+, at [\d.]+ s an update", said, re.M)
        sizes.append(float(re.search(r"memory +about (\S+) GB", said)[1]))
    assert sizes[1] > 3 * sizes[0] and sorted(tmp_path.rglob("*")) == before


VALUES = st.recursive(
    st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@given(st.dictionaries(st.text(), VALUES, max_size=4), st.text())
def test_any_recipe_reads_back_as_it_was_written(table, data):
    found = tomllib.loads(Recipe(data=data, task=table).to_toml())
    assert (found["task"], found["data"]) == (table, data)


@pytest.mark.full
@pytest.mark.parametrize("name", _families())
def test_compile_reaches_every_familys_layers(name, monkeypatch):
    graphs, real = [], torch.compile

    def keep(graph, inputs):
        graphs.append(graph.code)
        return graph.forward

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", lambda function: real(function, backend=keep))
    pyramid = name.endswith(("pyramid_micro", "globalmamba_micro", "_vmamba_micro"))
    shallow = {"depths": (1, 1, 1, 1)} if pyramid else {"depth": 1}
    task = {"size": 32} | ({"window": 32} if name.startswith("upernet") else {})
    task = {} if name.startswith("saccade") else task
    recipe = Recipe(model=name, device="cpu", model_args=shallow, task=task)
    losses = []
    for flag in (False, True):
        trainer = Trainer(recipe.replace(compile=flag), 2, (32, 32))
        torch.manual_seed(0)
        losses.append(trainer.update())
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert any(re.search("mixer|layers_|blocks_|in_proj|qkv", code) for code in graphs)
