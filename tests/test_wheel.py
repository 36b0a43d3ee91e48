import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT


@pytest.mark.full
def test_the_wheel_carries_the_model_the_data_and_the_lessons(tmp_path):
    source, unpacked = tmp_path / "source", tmp_path / "unpacked"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "_docs", "_proc", "*.egg-info")
    )
    subprocess.run([sys.executable, "-m", "build", "-o", tmp_path, source], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    assert wheel.stat().st_size < 30e6
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    code = (
        "import pathlib, saccade_nb as s, saccade_nb.lab as lab;"
        "print('unpacked' in s.__file__, len(s.predict(None, s.sample_picture('cat')).probs),"
        "len(s.load_dataset()), s.Recipe.load('mambaeye_micro').model,"
        "lab.copy_lessons(pathlib.Path('lessons')))"
    )
    env = os.environ | {"PYTHONPATH": str(unpacked)}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=env, text=True
    )
    lessons = sum(f.suffix in (".ipynb", ".gif") for f in (source / "nbs").rglob("*"))
    assert printed.split() == ["True", "10", "6000", "mambaeye_micro", str(lessons)]
