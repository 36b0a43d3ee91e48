"""The notebooks as a reader meets them: links, stored outputs, the API page and the README."""

import importlib
import posixpath
import re
from itertools import pairwise
from typing import get_origin

import pytest
from helpers import ROOT
from lessons import LESSONS, NOTEBOOKS, SOLUTIONS

from saccade_nb.explore._explorer import FRAMES

PACKAGES = ["", ".ssm", ".eye", ".frequency", ".training", ".dense", ".experiments", ".explore"]
PACKAGES += [".ssm.family", ".vit"]
LINK = r"\]\((?!https?:)([^)#]+)"


def prose(name):
    return "\n".join(cell.source for cell in NOTEBOOKS[name] if cell.cell_type == "markdown")


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_is_fit_to_read_without_running(name):
    for cell in NOTEBOOKS[name]:
        if cell.cell_type == "markdown":
            for link in re.findall(LINK, cell.source):
                assert (ROOT / "nbs" / name).parent.joinpath(link).exists(), link
            continue
        assert cell.execution_count is not None, "its outputs were never stored"
        if name.startswith("toolbox/"):
            assert not re.search(r"^#\| export$", cell.source, re.M), "the site shows only exports"
        if re.search(r"^#\| (hide|echo: false)$", cell.source, re.M):  # JupyterLab has its own mark
            assert cell.metadata.get("jupyter", {}).get("source_hidden"), "its code would show"
        for output in cell.outputs:
            data = output.get("data", {})
            text = output.get("text", data.get("text/plain", ""))
            assert output.output_type != "error" and output.get("name") != "stderr"
            assert not re.search(r"/(home|root|tmp|work)/", text)
            assert not any("widget" in kind for kind in data)
            assert "alt" in cell.metadata or not any(kind.startswith("image/") for kind in data)
            if text == "<an interactive figure>":
                assert len(set(data[FRAMES]["frames"])) >= 4, "the site's slider would be dead"


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_ends_with_a_recap_and_points_to_the_papers(lesson):
    sections = {part.partition("\n")[0]: part for part in prose(lesson).split("\n## ")}
    assert "Recap" in sections and "](https://" in sections.get("In the literature", "")


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_writes_the_real_thing_and_no_copy_of_it(lesson):
    """`PlainMamba`, which a lesson exports, is GlobalMamba's own name for a model."""
    for cell in NOTEBOOKS[lesson]:
        if cell.cell_type == "code" and not re.search(r"^#\| export", cell.source, re.M):
            assert not re.findall(r"^(?:class Plain|def plain_)\w*", cell.source, re.M)


def test_each_term_of_the_glossary_is_in_the_lesson_that_it_names():
    text = prose("reference/glossary.ipynb")
    entries = re.findall(r"^- \*\*(.*?)\.\*\* .*\]\((\S+)\)$", text, re.M)
    assert len(entries) == text.count("\n- ") > 100
    for term, lesson in entries:
        names = filter(None, map(str.strip, re.split("[(),]", term.lower())))
        lesson = posixpath.normpath(f"reference/{lesson}")
        assert any(name in prose(lesson).lower() for name in names), (term, lesson)


def test_the_map_lists_every_lesson_and_real_projects():
    text = prose("course_map.ipynb")
    assert re.findall(r"^- \[\d.*?\]\((\S+)\)", text, re.M) == LESSONS
    assert text.count(") ★") == 16
    thread = re.findall(r"\((\S+)\) \| `(\w+)` \|", text)
    assert thread and all(SOLUTIONS[project][0] == lesson for lesson, project in thread)


def test_the_core_path_can_be_followed_by_its_links():
    core = re.findall(r"\]\((\S+)\) ★", prose("course_map.ipynb"))
    assert core[-1] == "8_converting/03_converting.ipynb"
    for lesson, following in pairwise(core):
        assert following.partition("/")[2] in prose(lesson), lesson


def test_a_link_to_a_heading_lands_in_jupyterlab():
    """Its anchors keep their capitals and punctuation. The site's build changes them for Quarto."""
    for name in NOTEBOOKS:
        for file, anchor in re.findall(r"\]\(([\w./]+\.ipynb)?#(?!api-)([^)]+)\)", prose(name)):
            target = posixpath.normpath(posixpath.join(name, "..", file)) if file else name
            headings = re.findall(r"^#+ (.*)", prose(target), re.M)
            assert anchor in [each.replace("`", "").replace(" ", "-") for each in headings], name


def test_the_api_page_has_every_public_name():
    cells = NOTEBOOKS["reference/api.ipynb"]
    page = "".join(o.data["text/markdown"] for cell in cells for o in cell.get("outputs", []))
    modules = [importlib.import_module(f"saccade_nb{package}") for package in PACKAGES]
    things = {name: getattr(module, name) for module in modules for name in module.__all__}
    public = {name for name, thing in things.items() if not get_origin(thing)}  # a type's alias
    assert set(re.findall(r'id="api-(\w+)"', page)) == public | {"Cache", "CannotStream"}


def test_the_readme_links_to_every_lesson_and_nothing_missing():
    links = set(re.findall(LINK, (ROOT / "README.md").read_text("utf-8")))
    assert [link for link in links if not (ROOT / link).exists()] == []
    assert {f"nbs/{lesson}" for lesson in LESSONS} <= links


def test_the_install_page_has_the_words_that_ci_runs():
    script = (ROOT / "tools" / "install_mamba_ssm.sh").read_text()
    commands = [line for line in script.splitlines() if "pip install" in line]
    page = "\n".join(cell.source for cell in NOTEBOOKS["reference/install.ipynb"]).splitlines()
    assert len(commands) == 2 and set(commands) <= set(page)
