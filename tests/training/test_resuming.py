"""Nothing is lost: interruptions, crashes, full disks and other people's folders."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
from helpers import QUICK, ROOT, close, interrupt, quick, same_weights
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from saccade_nb import Recipe, load_dataset, load_model, train
from saccade_nb.cli import main
from saccade_nb.training import _session
from saccade_nb.training._session import Progress
from saccade_nb.training.checkpoints import claim

BUSY = {"epochs": 3, "ema": 0.9, "optimizer": "muon", "accumulate": 2, "task.erase": 0.5}
BUSY |= {"model_args.depth": 2, "model_args.drop_path_rate": 0.3}


def contents(folder):
    return {f.name: f.read_bytes() for f in folder.iterdir() if f.name != ".lock"}


def updates_in(folder):
    with safe_open(folder / "checkpoint.safetensors", "pt") as file:
        return len(file.get_tensor("losses"))


@pytest.mark.parametrize(
    ("after", "number", "more"),
    [
        (9, signal.SIGINT, {}),
        (7, signal.SIGINT, {"ema": 0}),
        (3, signal.SIGTERM, {"precision": "fp16"}),
        (21, signal.SIGTERM, {"workers": 1}),
    ],
)
def test_a_signal_saves_and_the_run_resumes_exactly(
    photos, tmp_path, monkeypatch, after, number, more
):
    handler = signal.getsignal(signal.SIGINT)
    unbroken, out = quick(photos, **BUSY | more), tmp_path / "run"
    with monkeypatch.context() as patch:
        interrupt(patch, after, number)
        with pytest.raises(KeyboardInterrupt if number == signal.SIGINT else SystemExit):
            quick(photos, out, **BUSY | more)
    assert after <= updates_in(out) <= after + 1 and len(load_model(out).class_names) == 3
    resumed = quick(photos, out, **BUSY | more)
    assert same_weights(resumed.model, unbroken.model)
    assert (resumed.losses, resumed.metrics) == (unbroken.losses, unbroken.metrics)
    assert signal.getsignal(signal.SIGINT) is handler


KILLED_WHILE_SAVING = """
import os, pathlib, sys
from saccade_nb.cli import main
saves, rename = [], pathlib.Path.replace
def replace(source, target):
    rename(source, target)
    if "committed" in target.name:
        saves.append(target)
    elif len(saves) == 5:  # one file into the fifth save
        os.kill(os.getpid(), 9)
pathlib.Path.replace = replace
main(sys.argv[1:])
"""


def test_a_run_survives_kill_9_ctrl_c_and_sigterm(photos, tmp_path):
    recipe = Recipe().replace(**QUICK).replace(**BUSY).replace(epochs=12, checkpoint_minutes=0)
    (tmp_path / "r.toml").write_text(recipe.to_toml())
    out, env = tmp_path / "run", os.environ | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    words = ["train", str(tmp_path / "r.toml"), "--data", str(photos), "--out", str(out)]
    done = subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, *words], env=env)
    assert done.returncode == -9 and updates_in(out) == 4 and list(out.glob(".*.committed"))
    for number, status in [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 143)]:
        before, command = updates_in(out), [sys.executable, "-m", "saccade_nb", *words, "workers=1"]
        with subprocess.Popen(
            command, env=env, start_new_session=True, stderr=subprocess.PIPE
        ) as run:
            while run.poll() is None and updates_in(out) < before + 2:
                time.sleep(0.01)
            os.killpg(run.pid, number)
            assert b"Traceback" not in run.communicate()[1] and run.returncode == status
    assert updates_in(out) < 12 * 7 and main(words) == 0 and not list(out.glob(".saccade*"))
    assert same_weights(load_model(out), train(recipe, photos, progress=False).model)


def test_a_crash_in_validation_is_validated_on_resuming(photos, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(TypeError):
        patch.setattr(_session, "measure", None)
        quick(photos, tmp_path / "run")
    assert updates_in(tmp_path / "run") == 7
    assert quick(photos, tmp_path / "run").metrics == quick(photos).metrics


def test_a_full_disk_leaves_the_last_checkpoint_whole(photos, tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    def updated(progress):
        if len(progress.losses) == 9:
            before.update(contents(out))
            patch.setattr(os, "fsync", full)

    out, before = tmp_path / "run", {}
    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"No space.*untouched"):
        patch.setattr(Progress, "updated", updated)
        quick(photos, out)
    assert contents(out) == before and same_weights(quick(photos, out).model, quick(photos).model)


def test_a_loss_that_is_not_finite_keeps_the_last_good_checkpoint(photos, tmp_path):
    with pytest.raises(FloatingPointError, match=r"keeps update 0\. Try a lower lr"):
        quick(photos, tmp_path / "run", lr=1e15)
    assert all(w.abs().max() < 100 for w in load_model(tmp_path / "run").parameters())


def test_another_run_is_refused_and_the_same_one_is_not_repeated(photos, tmp_path):
    first = quick(photos, tmp_path / "run")
    before = contents(first.folder)
    with pytest.raises(FileExistsError, match=r"task\.size was 20, not 21"):
        quick(photos, first.folder, task={"size": 21})
    other = shutil.copytree(photos, tmp_path / "other")
    shutil.copy(other / "sac à main/0.png", other / "sac à main/new.png")
    with pytest.raises(FileExistsError, match="images were different"):
        quick(other, first.folder)
    assert contents(first.folder) == before
    again = quick(photos.rename(tmp_path / "moved"), first.folder, workers=1)
    assert same_weights(again.model, first.model) and again.metrics == first.metrics


def test_two_runs_cannot_share_a_folder(photos, tmp_path):
    with claim(tmp_path / "run", Recipe(), ""), pytest.raises(FileExistsError, match="right now"):
        quick(photos, tmp_path / "run")


def test_the_command_resumes_without_being_told_where(photos, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["train", "mambaeye_micro", "--data", str(photos), "epochs=4", "model_args.depth=1"]
    with monkeypatch.context() as patch:
        interrupt(patch, 1)
        assert main(words) == 130
    assert main(words) == 0 and os.listdir("runs") == ["mambaeye_micro-1"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        ("truncated", "is damaged"),
        ("foreign", "not a saccade_nb"),
        ("newer", "upgrade"),
        ("gutted", "is damaged"),
    ],
)
def test_a_bad_checkpoint_gets_one_line_and_is_left_alone(photos, tmp_path, damage, message):
    file = quick(photos, tmp_path / "run", epochs=1).folder / "checkpoint.safetensors"
    with safe_open(file, "pt") as opened:
        header = json.loads(opened.metadata()["saccade_nb"])
    if damage == "truncated":
        file.write_bytes(file.read_bytes()[:-100])
    else:
        header["format_version"] += damage == "newer"
        metadata = None if damage == "foreign" else {"saccade_nb": json.dumps(header)}
        save_file({"losses": torch.zeros(1)}, file, metadata)
    before = contents(file.parent)
    with pytest.raises(ValueError, match=message):
        quick(photos, file.parent, epochs=1)
    assert contents(file.parent) == before


def test_checkpoint_format_1_still_resumes(tmp_path):
    """The first release was interrupted after 5 of 12 updates. Never regenerate these files."""
    stored = ROOT / "tests" / "formats"
    out = shutil.copytree(stored / "checkpoint_v1", tmp_path / "run")
    run = train(out / "recipe.toml", load_dataset().subset(range(60)), out, progress=False)
    expected = load_file(stored / "checkpoint_v1_finished.safetensors")
    assert len(run.losses) == 12 and updates_in(stored / "checkpoint_v1") == 5
    for name, weight in run.model.state_dict().items():
        close(weight, expected[name], 1e-3)
