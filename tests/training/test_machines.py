"""Other machines than this one: their devices, number formats, memory, files and packages."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import interrupt, quick, same_weights
from safetensors.torch import load_file

from saccade_nb import Recipe, load_model
from saccade_nb._util import files
from saccade_nb.eye.task import GlimpseTask
from saccade_nb.training import _hardware, learner, runs
from saccade_nb.training._hardware import make_accelerator


def stopped(monkeypatch, photos, out, after=3, **overrides):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, after)
        quick(photos, out, **overrides)


def test_a_run_resumes_on_another_device_in_other_pieces(photos, tmp_path, monkeypatch):
    stopped(monkeypatch, photos, tmp_path / "run")
    moved = quick(photos, tmp_path / "run", device="cpu", micro_batch=3, tf32=True)
    assert moved.losses == pytest.approx(quick(photos).losses, abs=1e-3)


def test_the_device_can_differ_from_the_one_that_accelerate_chose(monkeypatch):
    usual = make_accelerator(Recipe(), None)
    monkeypatch.setattr(_hardware, "usable_device", lambda name: torch.device("meta"))
    other = make_accelerator(Recipe(device="mps"), None)
    assert other.prepare_model(torch.nn.Linear(1, 1)).weight.is_meta
    assert usual.device == make_accelerator(Recipe(), None).device != other.device


@pytest.mark.parametrize(
    ("device", "world", "message"),
    [
        ("gpu", "1", "must be auto, cpu"),
        ("cuda:99", "1", "not available here"),
        ("cuda:1", "2", "CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_wrong_device_is_explained(device, world, message, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", world)
    with pytest.raises(ValueError, match=message):
        quick(photos, tmp_path / "run", device=device)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("capability", "expected"), [((7, 5), "fp16"), ((8, 6), "bf16")])
def test_only_a_card_with_bfloat16_gets_it(capability, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert _hardware.precision_on(torch.device("cuda"), "bf16") == expected
    assert _hardware.precision_on(torch.device("cuda"), "fp32") == "fp32"


def test_a_bfloat16_run_goes_on_in_scaled_float16_and_back(photos, tmp_path, monkeypatch, caplog):
    out, checkpoint = tmp_path / "run", tmp_path / "run" / "checkpoint.safetensors"
    stopped(monkeypatch, photos, out, precision="bf16")
    assert "scaler/scale" not in load_file(checkpoint)
    with monkeypatch.context() as patch:
        for module in (_hardware, learner):
            patch.setattr(module, "precision_on", lambda device, precision: "fp16")
        stopped(monkeypatch, photos, out, 6, precision="bf16")
    assert load_file(checkpoint)["scaler/scale"] > 1 and "loss scaling" in caplog.text
    assert len(quick(photos, out, precision="bf16").losses) == 14


def test_tf32_is_put_back_even_after_an_error():
    def state():
        matmul = torch.backends.cuda.matmul
        new = getattr(matmul, "fp32_precision", None)
        return matmul.allow_tf32, new, torch.get_float32_matmul_precision()

    before = state()
    with pytest.raises(ZeroDivisionError), _hardware.allowing_tf32():
        assert state()[0]
        raise ZeroDivisionError
    assert state() == before and not before[0]


def test_the_advice_on_running_out_of_memory_works(photos, tmp_path, monkeypatch):
    loss = GlimpseTask.loss

    def on_a_small_card(task, model, batch):
        if len(batch["labels"]) > 4:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return loss(task, model, batch)

    monkeypatch.setattr(GlimpseTask, "loss", on_a_small_card)
    with pytest.raises(torch.OutOfMemoryError, match=r"8 images at a time.*micro_batch=4 "):
        quick(photos, tmp_path / "run")
    assert len(quick(photos, tmp_path / "run", micro_batch=4).losses) == 14


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_frozen_weights_stay_put_through_a_resumed_run(optimizer, photos, tmp_path, monkeypatch):
    starting_model, start = runs.starting_model, {}

    def all_but_the_last_weight(*arguments):
        model = starting_model(*arguments)
        *frozen, _ = model.parameters()
        for weight in frozen:
            weight.requires_grad_(False)
        start.update({name: weight.clone() for name, weight in model.named_parameters()})
        return model

    monkeypatch.setattr(runs, "starting_model", all_but_the_last_weight)
    options = {"optimizer": optimizer, "ema": 0.9, "decay": "all", "grad_checkpointing": True}
    stopped(monkeypatch, photos, tmp_path / "run", **options)
    model = quick(photos, tmp_path / "run", **options).model
    assert same_weights(model, quick(photos, **options).model)
    assert [n for n, w in model.named_parameters() if not w.equal(start[n])] == [[*start][-1]]


@pytest.fixture
def held(monkeypatch):
    """As on Windows, refuse to move or remove a file that is open, mapped or `held`."""
    if not Path("/proc/self/fd").exists():
        pytest.skip("needs Linux's list of open files")
    held = set()

    def refusing(operation):
        def guarded(*paths, **options):
            maps = Path("/proc/self/maps").read_text().splitlines()
            busy = {Path(os.path.realpath(fd)) for fd in Path("/proc/self/fd").iterdir()}
            busy |= held | {Path(line.split(maxsplit=5)[-1]) for line in maps}
            if any(file.is_relative_to(path) for file in busy for path in paths):
                raise PermissionError(13, "The file is being used by another process")
            return operation(*paths, **options)

        return guarded

    for name in ["replace", "unlink"]:
        monkeypatch.setattr(Path, name, refusing(getattr(Path, name)))
    monkeypatch.setattr(files, "_PAUSES", (0,))
    return held


def test_the_imitation_of_windows_bites(held, tmp_path):
    with (tmp_path / "a").open("w"), pytest.raises(PermissionError):
        files.write_together(tmp_path, {"a": b"new"})


def test_saving_and_resuming_keep_no_file_open(held, photos, tmp_path, monkeypatch, caplog):
    stopped(monkeypatch, photos, tmp_path / "run")
    loaded = load_model(tmp_path / "run")
    run = quick(photos, tmp_path / "run")
    assert same_weights(run.model, quick(photos).model) and not same_weights(run.model, loaded)
    assert "another program" not in caplog.text
    with pytest.raises(ValueError, match="cannot teach"):
        quick(photos, tmp_path / "never", distill=0.5, teacher="mambaeye_micro.fashion")
    assert not (tmp_path / "never").exists()


@pytest.mark.parametrize("name", ["metrics.jsonl", "model.safetensors", "checkpoint.safetensors"])
def test_a_run_outlasts_a_program_that_holds_its_file(
    name, held, photos, tmp_path, monkeypatch, caplog
):
    out, whole = tmp_path / "run", quick(photos, tmp_path / "whole")
    stopped(monkeypatch, photos, out)
    held.add(out / name)
    stopped(monkeypatch, photos, out, 9)
    assert f"{name} is open in another program" in caplog.text
    caplog.clear()
    assert same_weights(quick(photos, out).model, whole.model)
    assert same_weights(load_model(out), whole.model) and len(list(out.glob(".*.committed*"))) == 1
    held.clear()
    quick(photos, out)
    assert (out / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()
    assert not list(out.glob(".*.committed*"))


WITHOUT = """
import sys
sys.modules.update(dict.fromkeys("pillow_heif tomli_w nbformat ipywidgets datasets".split()))
import saccade_nb as nb
small = dict(updates=1, progress=False, model_args={"dim": 16, "depth": 1}, task={"steps": 4})
nb.predict(nb.train("mambaeye_micro", sys.argv[1], **small).model, nb.sample_picture("cat"))
for needs in [
    lambda: nb.load_image(b"\\0\\0\\0\\x18ftypheic" + bytes(40)),
    lambda: nb.train("mambaeye_micro", sys.argv[1], sys.argv[2], **small),
]:
    try:
        needs()
    except ImportError as error:
        print(error)
"""


def test_a_bare_server_trains_and_misses_a_package_only_when_it_is_needed(photos, tmp_path):
    command = [sys.executable, "-c", WITHOUT, photos, tmp_path / "run"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "pip install pillow-heif" in said and (tmp_path / "run" / "recipe.toml").exists()
