"""Taking a lesson away: its download, the wheel that the site serves, and the links to GitHub."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
from pathlib import Path
from runpy import run_path

import nbformat
import pytest
from browsing import SITE, site_page
from helpers import ROOT
from lessons import LESSONS, NOTEBOOKS

BUILD = ROOT / "tools" / "build_site.py"


@pytest.fixture
def programs(tmp_path):
    """The bin folder of an environment with all that ours has, except the package itself."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "env"], check=True)
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if "saccade_nb" not in each.name and each.name != "__pycache__":
            (packages / each.name).symlink_to(each)
    return tmp_path / "env" / "bin"


@pytest.mark.full
def test_a_downloaded_lesson_says_what_to_install_and_then_runs(programs, tmp_path):
    folder = tmp_path / "empty"
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def python(*words):
        options = {"cwd": folder, "env": env | {"PIP_NO_INDEX": "1"}, "text": True}
        return subprocess.run([programs / "python", *words], capture_output=True, **options)

    with site_page() as (page, base, problems):
        page.goto(base + "2_saccades/reading.html")
        with page.expect_download() as started:
            page.get_by_role("link", name="Download this notebook").click()
        lesson = folder / started.value.suggested_filename
        started.value.save_as(lesson)
        assert lesson.name == "05_reading.ipynb"
        cells = nbformat.read(lesson, 4).cells
        assert any(f"]({base}2_saccades/loss.html)" in cell.source for cell in cells)

        refusal = python("-c", next(cell.source for cell in cells if cell.cell_type == "code"))
        command = refusal.stderr.splitlines()[-1].removeprefix("%")
        assert refusal.returncode and command.startswith(f"pip install {base}saccade_nb-")
        page.goto(base + "reference/install.html")
        assert page.locator("main pre").first.inner_text().splitlines()[0] == command
        installed = python("-m", *shlex.split(command))
        assert installed.returncode == 0, installed.stderr
    assert not problems, "\n".join(problems)

    where = python("-c", "from importlib.util import find_spec; print(find_spec('saccade_nb'))")
    assert str(programs.parent) in where.stdout
    run = python(ROOT / "tools" / "notebooks.py", lesson.name)
    assert "1 passed, 0 failed" in run.stdout, run.stdout + run.stderr


@pytest.mark.full
def test_every_download_has_its_lessons_code_and_links_only_to_the_site():
    for name in ["00_tour.ipynb", *LESSONS]:
        cells = nbformat.read(SITE / "lessons" / name, 4).cells
        first, *code = [cell.source for cell in cells if cell.cell_type == "code"]
        assert code == [cell.source for cell in NOTEBOOKS[name] if cell.cell_type == "code"]
        home, wheel = re.search(r"%pip install (\S+/)(\S+whl)", first).groups()
        assert (SITE / wheel).exists()
        prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        for link in re.findall(r"\]\(([\w:./-]+\.\w+)[#)]", prose):
            ours = link.startswith(home) and (SITE / link.removeprefix(home)).exists()
            assert ours or (link.startswith("https://") and not link.startswith(home)), (name, link)


def test_links_to_colab_and_the_source_appear_once_the_repository_is_set(monkeypatch):
    monkeypatch.chdir(ROOT)
    build, lesson = run_path(str(BUILD)), "2_saccades/01_scan_paths.ipynb"

    def links(name, repository):
        found = re.findall(r'href="(.*?)".*?>(.*?)</a>', build["links_above"](name, repository))
        return {words: address for address, words in found}

    assert list(links(lesson, "")) == ["Download this notebook"]
    assert links("toolbox/cli.ipynb", "") == {}
    address = "https://github.com/Owner/eyes.git"
    assert list(links("toolbox/cli.ipynb", address)) == ["Source"]
    found = links(lesson, address)
    assert found["Source"] == f"https://github.com/Owner/eyes/blob/main/nbs/{lesson}"
    assert found["Open in Colab"].endswith(f"google.com/github/Owner/eyes/blob/colab/{lesson}")
    copy = build["download"](lesson, build["home_of"](address))
    assert "%pip install https://owner.github.io/eyes/saccade_nb-" in copy
