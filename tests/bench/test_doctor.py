"""The doctor finds faults and says how to mend them, and the GPU check runs on a CPU too."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from helpers import ROOT

from saccade_nb.bench import _doctor as doctor
from saccade_nb.bench import _gpu_check as gpu_check
from saccade_nb.ssm import Mamba
from saccade_nb.ssm.backends import Operation
from saccade_nb.ssm.backends._dispatch import BACKENDS
from saccade_nb.training.learner import Learner


@pytest.fixture
def briefly(monkeypatch):
    monkeypatch.setattr(doctor, "_LAYERS", {"Mamba": lambda: Mamba(8)})
    monkeypatch.setattr(doctor, "_families", lambda: ["mambaeye_micro"])
    monkeypatch.setattr(doctor, "_devices", lambda: {"cpu": "a processor"})
    monkeypatch.setattr(doctor.shutil, "which", lambda program: None)
    return lambda: doctor.examine(lambda note: None)


def test_a_sound_machine(briefly):
    report = json.loads(json.dumps(briefly(), allow_nan=False))
    text = doctor.as_text(report)
    assert report["faults"] == [] and "Verdict: all is well" in text
    assert [row["backend"] for row in report["backends"] if "ms" in row] == ["torch", "numba"]
    assert "absent: its kernels are for cuda" in text


def no_compiler(*arguments):
    raise RuntimeError("Failed to find C compiler")


@pytest.mark.parametrize(
    ("gate", "problem", "mend"),
    [
        (lambda y, z: y * z, "differs from the reference", "pip install --upgrade numba"),
        (no_compiler, "C compiler", "apt install gcc"),
    ],
)
def test_a_broken_kernel_is_a_fault_with_a_command(briefly, monkeypatch, gate, problem, mend):
    operations = BACKENDS["numba"].operations | {Operation.GATE: gate}
    monkeypatch.setitem(BACKENDS, "numba", replace(BACKENDS["numba"], operations=operations))
    monkeypatch.setattr(doctor, "_families", list)
    (fault,) = (report := briefly())["faults"]
    assert problem in fault["problem"] and mend in fault["mend"]
    assert doctor.as_text(report).endswith("Verdict: 1 to mend.")


def test_a_model_that_does_not_learn_is_a_fault(monkeypatch):
    monkeypatch.setattr(Learner, "step", lambda *arguments: None)
    assert "its loss went from" in doctor._try_training("vim_micro", torch.device("cpu"))["fault"]


def test_a_card_that_torch_cannot_see(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", None)
    monkeypatch.setattr(doctor.shutil, "which", lambda program: program)
    (fault,) = doctor._unused_card()
    assert "has no CUDA" in fault["problem"] and fault["mend"].startswith("pip install")


@pytest.mark.full
def test_the_whole_examination():
    report = doctor.examine(lambda note: None)
    assert [row for row in report["backends"] + report["training"] if "fault" in row] == []
    assert len(report["training"]) >= 8


@pytest.mark.full
@pytest.mark.skipif(torch.cuda.is_available(), reason="make gpu-check does the real thing")
def test_the_gpu_checks_rehearsal_on_a_bare_server(tmp_path):
    absent = "nbformat nbclient tomli_w ipywidgets anywidget pillow_heif pycocotools nbdev datasets"
    absent += " IPython"
    hiding = f"import sys; sys.modules.update(dict.fromkeys({absent.split()}))"
    (tmp_path / "sitecustomize.py").write_text(hiding)
    command = [sys.executable, "tools/gpu_check.py", "--out", tmp_path / "gpu.json"]
    subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": f"{ROOT}:{tmp_path}"})
    figures = json.loads((tmp_path / "gpu.json").read_text())
    assert figures["finished"] and figures["problems"][1:] == []
    rows = [row for part in gpu_check._TABLES for row in figures[part].values()]
    assert len(rows) > 8 and all(row.get("per_second", row.get("ratio", 0)) > 0 for row in rows)
    assert gpu_check.as_markdown(figures).count("| `mambaeye_micro` |") == 3


def test_the_gpu_check_says_what_it_had_no_time_for():
    figures = {}
    for table, name, row in gpu_check.check_gpu(-1):
        figures.setdefault(table, {})[name] = row
    table = gpu_check.as_markdown(figures)
    assert table.count("no time was left") == table.count("\n| `") > 0
