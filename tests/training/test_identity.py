"""A run knows all that it trains on, trusts no damaged checkpoint, and overwrites only its own."""

import random
import shutil

import numpy as np
import pytest
import torch
from helpers import ROOT, close, picture, quick, same_weights
from PIL import Image
from safetensors.torch import load_file

from saccade_nb import Recipe, load_dataset, load_model, save_model, train
from saccade_nb.dense._masks import load_regions
from saccade_nb.dense.objects import load_objects
from saccade_nb.inputs.datasets import content_digest
from saccade_nb.training._session import Progress


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def test_another_picture_of_the_same_name_and_size_is_another_run(tmp_path):
    for i in range(6):
        picture(tmp_path / "d" / "ab"[i % 2] / f"{i}.bmp", i)
    quick(tmp_path / "d", tmp_path / "run")
    for i in (0, 2):  # one of them is not held out
        picture(tmp_path / f"d/a/{i}.bmp", 10 + i)
    with pytest.raises(FileExistsError, match="images were different"):
        quick(tmp_path / "d", tmp_path / "run")


@pytest.mark.parametrize(
    "load", [lambda d: load_regions(d, "train", 255, ()), lambda d: load_objects(d, "train", ())]
)
def test_masks_count(load, tmp_path):
    picture(tmp_path / "images/0.png")
    (tmp_path / "masks").mkdir()
    found = []
    for rows in [8, 9, 8]:
        Image.fromarray(np.uint8(np.mgrid[:32, :32][0] < rows)).save(tmp_path / "masks/0.bmp")
        found.append(content_digest(load(tmp_path)))
    assert found[0] == found[2] != found[1]


class Noisy:
    def __init__(self, draw):
        self.draw = draw

    def __len__(self):
        return 6

    def __getitem__(self, index):
        return torch.full((3, 4, 4), float(self.draw())), index % 2


def test_a_datasets_last_picture_counts_and_its_random_changes_do_not():
    pairs = [(torch.zeros(3, 4, 4), i % 2) for i in range(40)]
    before = content_digest(load_dataset(pairs))
    pairs[-1][0][0, 0, 0] = 1
    assert content_digest(load_dataset(pairs)) != before
    for draw in [random.random, np.random.rand, lambda: torch.rand(()), random.Random().random]:
        first, second = (content_digest(load_dataset(Noisy(draw)), resuming=True) for _ in range(2))
        assert first == second


def test_a_dataset_that_cannot_be_compared_resumes_only_on_the_users_word(tmp_path):
    data = Noisy(random.SystemRandom().random)
    quick(data, tmp_path / "run", epochs=1)
    with pytest.raises(ValueError, match="unchanged = True"):
        quick(data, tmp_path / "run", epochs=1)
    data.unchanged = True
    assert len(quick(data, tmp_path / "run", epochs=1).losses) == 1


def test_a_retrained_init_makes_another_run(photos, tmp_path):
    for seed in (0, 1):
        save_model(quick(photos, updates=1, seed=seed).model, tmp_path / "start")
        if seed == 0:
            quick(photos, tmp_path / "run", init=tmp_path / "start")
    with pytest.raises(FileExistsError, match="init"):
        quick(photos, tmp_path / "run", init=tmp_path / "start")


def zero_tail(file):
    raw = file.read_bytes()
    file.write_bytes(raw[: len(raw) // 2].ljust(len(raw), b"\0"))


def test_a_damaged_checkpoint_replaces_nothing(photos, tmp_path):
    out = quick(photos, tmp_path / "run").folder
    zero_tail(out / "checkpoint.safetensors")
    before = contents(out)
    with pytest.raises(ValueError, match="is damaged"):
        quick(photos, out)
    assert contents(out) == before


def test_nor_does_a_damaged_one_of_format_1(tmp_path):
    out = shutil.copytree(ROOT / "tests/formats/checkpoint_v1", tmp_path / "run")
    zero_tail(out / "checkpoint.safetensors")
    before = contents(out)
    with pytest.raises((ValueError, FileExistsError)):
        train(out / "recipe.toml", load_dataset().subset(range(60)), out, progress=False)
    assert before.items() <= contents(out).items()


def test_checkpoint_format_2_still_resumes(tmp_path):
    """Format 1's run, interrupted again after 8 of 12 updates. Never regenerate these files."""
    out = shutil.copytree(ROOT / "tests/formats/checkpoint_v2", tmp_path / "run")
    assert len(load_file(out / "checkpoint.safetensors")["losses"]) == 8
    run = train(out / "recipe.toml", load_dataset().subset(range(60)), out, progress=False)
    expected = load_file(ROOT / "tests/formats/checkpoint_v1_finished.safetensors")
    for name, weight in run.model.state_dict().items():
        close(weight, expected[name], 1e-3)


def test_a_users_own_files_in_the_folder_survive(photos, tmp_path):
    out = quick(photos, tmp_path / "run").folder
    mine = {"recipe.toml": "# my notes\n", ".film.2.part": "half a download", "metrics.jsonl": ""}
    for name, text in mine.items():
        (out / name).write_text(text)
    for _ in range(2):
        quick(photos, out)
    assert {name: (out / name).read_text() for name in mine} == mine
    tuned = quick(photos, init=out).model
    save_model(tuned, out)
    with pytest.raises(FileExistsError, match="will not be overwritten"):
        quick(photos, out)
    assert same_weights(load_model(out), tuned)


def test_a_run_stops_when_its_data_vanishes_and_resumes_when_it_is_back(
    photos, tmp_path, monkeypatch
):
    def unplug(progress):
        if len(progress.losses) == 2:
            photos.rename(tmp_path / "gone")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="no image of update 3"):
        patch.setattr(Progress, "updated", unplug)
        quick(photos, tmp_path / "run")
    (tmp_path / "gone").rename(photos)
    assert quick(photos, tmp_path / "run").losses == quick(photos).losses


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        (r'data = "C:\Users\me"', "single quotes"),
        (r'data = "C:\new\table"', "single quotes"),
        ("data = “photos”", "word processor"),
        ("data = photos", "in quotes"),
        ("compile = True", "lower case"),
        ("lr = 0,001", "with a point"),
        ("epochs: 5", "equals sign"),
    ],
)
def test_a_slip_in_a_recipe_is_named(line, advice, tmp_path):
    (tmp_path / "r.toml").write_text(f"seed = 1\n{line}\n", "utf-8")
    with pytest.raises(ValueError, match=f"line 2, .*{advice}"):
        Recipe.load(tmp_path / "r.toml")


def test_a_windows_path_that_is_written_properly_is_read(tmp_path):
    for text in [r"data = 'C:\new'", Recipe(data=r"C:\new").to_toml()]:
        (tmp_path / "r.toml").write_text(text)
        assert Recipe.load(tmp_path / "r.toml").data == r"C:\new"
