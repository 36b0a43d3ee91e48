"""`inspect_data` accounts for everything in a classifier's folder, and `train` says the same."""

import json
import os
import shutil
import unicodedata

import pytest
from helpers import picture, quick

from saccade_nb import create_model, evaluate, inspect_data, load_dataset, predict
from saccade_nb.cli import main


@pytest.fixture
def root(tmp_path):
    for i in range(12):
        picture(tmp_path / "d" / ("train" if i < 8 else "val") / "ab"[i % 2] / f"{i}.png", i)
    return tmp_path / "d"


def test_a_clean_folder_has_no_warnings(root, capsys):
    (root / "README.txt").write_text("words")
    (root / ".DS_Store").touch()
    assert main(["inspect", str(root), "--json", "--plot", str(root.parent / "d.png")]) == 0
    assert json.loads(capsys.readouterr().out) == {
        "layout": "class folders",
        "splits": {"train": 8, "test": 4},
        "unit": "pictures",
        "counts": {"train": {"a": 4, "b": 4}, "test": {"a": 2, "b": 2}},
        "unused": {"it is neither an image nor labels": ["README.txt"]},
        "warnings": [],
    }
    assert (root.parent / "d.png").stat().st_size > 1000


def write(file):
    file.parent.mkdir(exist_ok=True)
    file.write_text("x")


SLIPS = {
    "did not use train/loose.png": lambda d: picture(d / "train/loose.png", 20),
    "did not use labels.xlsx": lambda d: write(d / "labels.xlsx"),
    "did not use train/a/scan.dcm": lambda d: write(d / "train/a/scan.dcm"),
    "did not use test/a/9.png: it is a test": lambda d: picture(d / "test/a/9.png", 20),
    "did not use train/c/: it has no images": lambda d: (d / "train/c").mkdir(),
    "did not use train/a/link.png": lambda d: (d / "train/a/link.png").symlink_to("nowhere"),
    "c can never be learnt": lambda d: write(d / "train/c/0.png"),
    "'A', 'a' are spelt alike": lambda d: picture(d / "train/A/0.png", 20),
    "such as train/a/0.png and val/b/copy.png": lambda d: shutil.copy(
        d / "train/a/0.png", d / "val/b/copy.png"
    ),
}


@pytest.mark.parametrize("warning", SLIPS)
def test_a_slip_is_found_and_said_before_training(root, warning, caplog):
    SLIPS[warning](root)
    assert warning in repr(inspect_data(root))
    quick(root, updates=1)
    assert warning in caplog.text


def test_evaluate_warns_of_a_leak_and_not_of_the_training_split(root, eye, caplog):
    eye.class_ids = eye.class_names = ["b", "a", "c"]
    shutil.copy(root / "train/a/0.png", root / "val/a/copy.png")
    evaluate(eye, root)
    assert "1 of the images to be scored" in caplog.text and "matched by name" in caplog.text
    assert "did not use" not in caplog.text


def test_a_split_given_as_a_dataset_brings_no_warning_about_the_other(root, eye, caplog):
    eye.class_ids = eye.class_names = ["a", "b", "c"]
    assert evaluate(eye, load_dataset(root, "test")).images == 4
    quick(load_dataset(root, "train"), root.parent / "run")
    assert "did not use" not in caplog.text and "a split of your own" not in caplog.text


def test_nor_does_a_split_that_a_table_marks(tmp_path, eye, caplog):
    for i in range(3):
        picture(tmp_path / f"images/{i}.png", i)
    (tmp_path / "labels.csv").write_text("file,label,is_valid\n0.png,a,0\n1.png,b,0\n2.png,a,1\n")
    eye.class_ids = eye.class_names = ["a", "b", "c"]
    assert evaluate(eye, tmp_path).images == 1 and "did not use" not in caplog.text


def test_other_names_for_splits_and_a_split_in_the_wrong_place(root, tmp_path):
    for name in "ab":
        for split in ["train", "val"]:
            shutil.copytree(root / split / name, tmp_path / "inside out" / name / split)
    found = inspect_data(tmp_path / "inside out")
    assert found.counts == inspect_data(root).counts and found.warnings == []
    shutil.rmtree(tmp_path / "inside out/b/val")
    assert "suggests a split of your own" in inspect_data(tmp_path / "inside out").warnings[0]
    (root / "train").rename(root / "seg_Training"), (root / "val").rename(root / "seg_test")
    assert inspect_data(root).splits == {"train": 8, "test": 4}


def test_linked_folders_are_read_but_not_round_a_loop(root, tmp_path):
    picture(tmp_path / "store/more.png", 20)
    (root / "train/a/more").symlink_to(tmp_path / "store")
    (root / "train/a/loop").symlink_to(root / "train/a")
    assert inspect_data(root).counts["train"] == {"a": 5, "b": 4}


@pytest.mark.parametrize("spell", [str, "{:02}".format, lambda k: str(k + 1)])
def test_numbered_folders_are_matched_by_number(tmp_path, spell):
    for k in range(12):
        picture(tmp_path / spell(k) / "0.png", k)
    data, model = load_dataset(tmp_path), create_model("vim_micro", num_classes=12, depth=1)
    numbers = dict(zip(data.class_ids, data.match(model.class_ids, model.class_names)))
    assert [numbers[spell(k)] for k in range(12)] == list(range(12))


def test_odd_names_stay_text_and_match_however_they_are_encoded(tmp_path, capsys):
    for k, name in enumerate([os.fsdecode(b"caf\xe9"), "thé", "a\x1b[2J"]):
        for i in range(3):
            picture(tmp_path / "d" / name / f"{i}.png", [k, i])
    run = quick(tmp_path / "d", tmp_path / "run")
    file = str(tmp_path / "d/a\x1b[2J/0.png")
    assert predict(run.folder, file)._repr_png_() and inspect_data(tmp_path / "d")._repr_png_()
    main(["predict", "--model", str(run.folder), file]), main(["inspect", str(tmp_path / "d")])
    printed = "".join(capsys.readouterr())
    assert "\x1b" not in printed and r"a\x1b[2J" in printed
    (tmp_path / "d/thé").rename(tmp_path / "d" / unicodedata.normalize("NFD", "thé"))
    assert evaluate(run.folder, tmp_path / "d", seen=True).images == 9
    assert quick(tmp_path / "d", run.folder).losses == run.losses


def test_a_subset_says_nothing_of_the_pictures_that_were_left(photos):
    data = load_dataset(photos)
    some = data.subset(range(0, len(data), 2))
    assert not any("did not use" in warning for warning in inspect_data(some).warnings)
