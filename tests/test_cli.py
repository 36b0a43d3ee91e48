import json
import os
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from saccade_nb import sample_picture
from saccade_nb.cli import main
from saccade_nb.course._lab import copy_lessons

BAG = str(sample_picture("bag"))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def shell(*words, **env):
    command = [sys.executable, "-m", "saccade_nb", *words]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)


def test_predict_with_a_gif_from_a_shell():
    done = shell("predict", BAG, "--gif", "out.gif")
    assert done.returncode == 0 and "bag.png: " in done.stdout
    with Image.open("out.gif") as gif:
        assert gif.n_frames == 6


def test_an_unreadable_picture_does_not_stop_the_others(capsys):
    assert main(["predict", "gone.png", "--json", BAG, "--model", "mambaeye_micro.fashion"]) == 1
    out, err = capsys.readouterr()
    assert json.loads(out) == {
        "image": BAG,
        "label": "Bag",
        "confidence": pytest.approx(0.8, abs=0.2),
    }
    assert "gone.png" in err


def test_train_then_predict_and_evaluate(photos, capsys):
    words = ["train", "mambaeye_micro", "epochs=1", "--data", str(photos), "model_args.depth=1"]
    assert main([*words, "lr=1e-3", "task.path=golden"]) == main(words) == 0
    assert sorted(os.listdir("runs")) == ["mambaeye_micro-1", "mambaeye_micro-2"]
    capsys.readouterr()
    assert main(["predict", BAG, "--model", "runs/mambaeye_micro-1", "--json"]) == 0
    assert main(["evaluate", "runs/mambaeye_micro-1", "--data", str(photos), "--json"]) == 0
    prediction, report = map(json.loads, capsys.readouterr().out.splitlines())
    assert prediction["label"] in os.listdir(photos) and report["images"] == 6
    words = ["sweep", "runs/mambaeye_micro-1", "--data", str(photos), "--steps", "4", "--json"]
    assert main([*words, "--sizes", "16", "native", "--plot", "sweep.png"]) == 0
    rows = map(json.loads, capsys.readouterr().out.splitlines())
    assert [row["size"] for row in rows] == [16, "native"] and os.path.getsize("sweep.png") > 1000


def test_the_pixel_limit_is_adjustable(capsys, monkeypatch):
    monkeypatch.setenv("SACCADE_NB_MAX_PIXELS", "100")
    assert main(["predict", BAG]) == 1 and "max_pixels=100" in capsys.readouterr().err
    assert main(["predict", BAG, "--max-pixels", "784"]) == 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["predict", BAG, "--model", "nothing"], "mambaeye_micro.fashion"),
        (["predict", BAG, "--size", "-3"], "size is '-3'"),
        (["predict", BAG, "--steps", "many"], "invalid int"),
        (["predict", BAG, "--colour"], "unrecognized"),
        (["predict", BAG, BAG, "--gif", "a.gif"], "one image"),
        (["predict", "--gif", "photo.png", BAG], "must end in .gif"),
        (["predict", BAG, "--gif", "no/a.gif"], "no folder"),
        (["train", "mambaeye_mikro"], "did you mean 'mambaeye_micro'"),
        (["train", "mambaeye_micro", "epochs"], "key=value"),
        (["train", "mambaeye_micro", "steps=3"], "did you mean 'task.steps'"),
        (["train", "mambaeye_micro", "lr=fast"], "must be a number"),
        (["evaluate", "mambaeye_micro.fashion", "--data", "nowhere"], "nowhere"),
        (["train", "mambaeye_micro", "--data", "."], "found no images"),
        (["evaluate", "mambaeye_micro.fashion", "--plot", "a.jpg"], "must end in .png"),
        (["evaluate", "mambaeye_micro.fashion", "--multi-scale"], "does not apply"),
        ([], "required"),
    ],
)
def test_a_mistake_is_one_line(words, message, capsys):
    with pytest.raises(SystemExit) as stopped:
        sys.exit(main(words))
    (line,) = capsys.readouterr().err.splitlines()
    assert stopped.value.code != 0 and message in line


def test_a_gif_never_replaces_its_picture(tmp_path):
    shutil.copy(BAG, "mine.gif")
    assert main(["predict", "mine.gif", "--gif", "./mine.gif"]) == 1
    assert (tmp_path / "mine.gif").read_bytes() == sample_picture("bag").read_bytes()


@pytest.mark.parametrize(
    ("words", "file"),
    [
        (["predict", BAG, "--steps", "2", "--csv"], "mine.csv"),
        (["predict", BAG, "--steps", "2", "--plot"], "mine.png"),
        (["predict", BAG, "--steps", "2", "--gif"], "mine.gif"),
        (["evaluate", "mambaeye_micro.fashion", "--steps", "1", "--plot"], "mine.png"),
        (
            ["sweep", "mambaeye_micro.fashion", "--steps", "1", "--sizes", "28", "--plot"],
            "mine.png",
        ),
        (["inspect", "fashion_mini", "--plot"], "mine.png"),
        (["export", "mambaeye_micro.fashion"], "mine.onnx"),
    ],
)
def test_a_file_is_written_over_only_when_told(words, file, tmp_path, capsys):
    (tmp_path / file).write_bytes(b"my work")
    assert main([*words, file]) == 1 and "--overwrite" in capsys.readouterr().err
    assert (tmp_path / file).read_bytes() == b"my work"
    if words[0] != "export":  # which needs an extra
        assert main([*words, file, "--overwrite"]) == 0
        assert (tmp_path / file).stat().st_size > 40


def test_published_weights_when_offline(tmp_path):
    done = shell(
        "predict",
        BAG,
        "--model",
        "mambaeye_tiny.in1k",
        HF_HUB_OFFLINE="1",
        HF_HUB_CACHE=str(tmp_path),
    )
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and "huggingface.co/usingcolor/MambaEye-tiny" in line


def test_help_loads_nothing_heavy():
    imported = shell("--help", PYTHONPROFILEIMPORTTIME="1")
    assert "predict" in imported.stdout and "argparse" in imported.stderr
    for heavy in ["torch", "matplotlib", "ipywidgets", "numba"]:
        assert heavy not in imported.stderr


def test_copied_lessons_are_never_overwritten(tmp_path):
    (tmp_path / "00_tour.ipynb").write_text("my notes")
    assert copy_lessons(tmp_path) > 20 and copy_lessons(tmp_path) == 0
    assert (tmp_path / "00_tour.ipynb").read_text() == "my notes"
