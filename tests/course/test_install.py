"""What a reader gets from pip: the wheel that the site serves, with the oldest dependencies."""

import ast
import json
import os
import re
import shutil
import subprocess
import sys
from configparser import ConfigParser

import pytest
from browsing import SITE, browser_page, lab_at
from helpers import ROOT
from lessons import LESSONS, NOTEBOOKS

pytestmark = pytest.mark.full
NEED_DENSE = ["6_dense/02_overlap.ipynb", "6_dense/04_maskrcnn.ipynb"]
QUICK_LESSONS = ["2_saccades/05_reading.ipynb", "3_frequencies/03_serialization.ipynb"]
# What leans hardest on torch, torchvision, numba, Pillow, Triton, ONNX and nbclient, and is quick.
ON_THE_OLDEST = [
    "inputs/test_images.py",
    "eye/test_canvas.py",
    "course/test_teaching.py::test_a_class_is_marked_by_the_teachers_checkers",
    "zoo/test_parity.py",
    "ssm/backends/test_triton.py::test_groups_no_first_state_and_odd_strides",
    "ssm/backends/test_triton.py::test_the_authors_outputs",
    "zoo/test_export.py::test_a_glimpse_model_steps_with_its_state_and_temperatures",
]
NO_NETWORK = """
import socket
def refuse(*arguments): raise OSError("this test has no network")
socket.socket.connect = socket.getaddrinfo = refuse
"""


@pytest.fixture
def programs(tmp_path, monkeypatch):
    """The bin folder of an empty environment. It grows to several GB, so it is removed after."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (tmp_path / "home").mkdir()
    monkeypatch.chdir(tmp_path / "home")
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each lesson compiles torch
    monkeypatch.setenv("PATH", f"{tmp_path / 'env' / 'bin'}{os.pathsep}{os.environ['PATH']}")
    yield tmp_path / "env" / "bin"
    shutil.rmtree(tmp_path / "env")


def oldest_versions():
    """Each lower bound that a user meets in settings.ini, as an exact version."""
    settings = ConfigParser()
    settings.read(ROOT / "settings.ini", encoding="utf-8")
    lists = ["requirements", "dense_requirements", "export_requirements", "training_requirements"]
    return dict(line.split(">=") for name in lists for line in settings["DEFAULT"][name].split())


def offline(*command):
    os.makedirs("guard", exist_ok=True)
    with open("guard/sitecustomize.py", "w") as file:
        file.write(NO_NETWORK)
    return subprocess.check_output(command, text=True, env=os.environ | {"PYTHONPATH": "guard"})


def predicts_and_opens_the_lessons(programs, home):
    shutil.copy(ROOT / "saccade_nb/data/pictures/bag.png", home)
    command = [programs / "saccade-nb", "predict", "bag.png", "--json"]
    assert 0 < json.loads(offline(*command))["confidence"] <= 1
    assert json.loads(offline(*command, "--model", "mambaeye_micro.fashion"))["label"] == "Bag"

    edited = home / "lessons" / LESSONS[0]
    edited.parent.mkdir(parents=True)
    edited.write_text("my answers")
    with lab_at([programs / "saccade-nb"], home) as address, browser_page() as page:
        page.goto(address)
        page.get_by_role("heading", name="A tour").first.wait_for()
    assert edited.read_text() == "my answers"
    copied = {file.relative_to(home / "lessons").as_posix() for file in home.rglob("*.ipynb")}
    assert {name for name in copied if ".ipynb_checkpoints" not in name} == set(NOTEBOOKS)
    shutil.copy(ROOT / "nbs" / LESSONS[0], edited)


def test_the_served_wheel_with_the_oldest_dependencies(programs, tmp_path):
    """uv unpacks them far sooner than pip does, and from its cache it takes seconds."""
    home, (wheel,) = tmp_path / "home", SITE.glob("*.whl")
    assert wheel.stat().st_size <= 48e6
    pins = {f"{name}=={version}" for name, version in oldest_versions().items()}
    (tmp_path / "oldest.txt").write_text("\n".join(pins))
    install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--python", programs / "python"]
    install += ["--constraint", tmp_path / "oldest.txt"]
    subprocess.run([*install, wheel], check=True)
    predicts_and_opens_the_lessons(programs, home)
    example = re.search(r"``` ?python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    assert offline(programs / "python", "-c", example).startswith("espresso")

    # `make test` has run every lesson, so here a few run, and all that the rest import is there.
    statements = {
        ast.unparse(node)
        for name in LESSONS
        for cell in NOTEBOOKS[name]
        if cell.cell_type == "code"
        for node in ast.parse(cell.source).body
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    offline(programs / "python", "-c", "\n".join(statements))

    runner = [programs / "python", ROOT / "tools" / "notebooks.py"]
    *lessons, dense = (f"lessons/{name}" for name in [*QUICK_LESSONS, NEED_DENSE[0]])
    printed = subprocess.run([*runner, *lessons, dense], capture_output=True, text=True).stdout
    assert re.findall(r"^FAILED (\S+)", printed, re.M) == [dense], printed
    assert f"{len(lessons)} passed" in printed and "pip install pycocotools" in printed
    assert all("the extra `dense`" in NOTEBOOKS[name][1].source for name in NEED_DENSE)
    extras = [f"{wheel}[dense,export,training]", "pytest", "hypothesis"]
    subprocess.run([*install, *extras], check=True)
    subprocess.run([*runner, dense], check=True)

    names = list(oldest_versions())
    ask = f"from importlib.metadata import version; print(*map(version, {names}))"
    assert offline(programs / "python", "-c", ask).split() == list(oldest_versions().values())
    selection = [f"{ROOT}/tests/{name}" for name in ON_THE_OLDEST]
    options = ["-q", "-m", "", "-p", "no:cacheprovider"]
    subprocess.run([programs / "pytest", *options, *selection], check=True)
