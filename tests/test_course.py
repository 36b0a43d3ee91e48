"""The notebooks as a reader meets them: exercises, links, stored outputs and the API page."""

import contextlib
import importlib
import io
import re

import nbformat
import pytest
import torch
from helpers import ROOT

from saccade_nb import exercises

NOTEBOOKS = {
    path.relative_to(ROOT / "nbs").as_posix(): nbformat.read(path, 4).cells
    for path in sorted((ROOT / "nbs").rglob("*.ipynb"))
    if ".ipynb_checkpoints" not in path.parts
}
SOLUTIONS = {
    match[2]: (name, match[1])
    for name, cells in NOTEBOOKS.items()
    for cell in cells
    for match in re.finditer(
        r"Solution</summary>\s*```python\n(def (\w+).*?)```", cell.source, re.S
    )
}


def verdict(function):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exercises.check(function)
    return printed.getvalue()


def test_every_checker_has_an_exercise():
    assert set(SOLUTIONS) == set(exercises.CASES)


@pytest.mark.parametrize("exercise", SOLUTIONS)
def test_a_checker_accepts_the_solution_and_nothing_less(exercise):
    notebook, solution = SOLUTIONS[exercise]
    sources, scope = [cell.source for cell in NOTEBOOKS[notebook]], {"torch": torch}
    for module in re.findall(r"^#\| default_exp (\S+)", "\n".join(sources), re.M):
        scope |= vars(importlib.import_module(f"saccade_nb.{module}"))
    exec(solution, scope)
    right = scope[exercise]
    assert verdict(right).startswith("Correct")

    def slightly_off(*arguments):
        return right(*arguments) * 1.01

    slightly_off.__name__ = exercise
    assert "expected" in verdict(slightly_off)
    (stub,) = [source for source in sources if source.startswith(f"def {exercise}(")]
    exec(stub, scope | {"check": lambda function: scope.update(stub=function)})
    assert verdict(scope["stub"]).startswith("Not attempted")


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_is_fit_to_read_without_running(name):
    for cell in NOTEBOOKS[name]:
        if cell.cell_type == "markdown":
            for link in re.findall(r"\]\((?!https?:)([^)#]+)", cell.source):
                assert (ROOT / "nbs" / name).parent.joinpath(link).exists(), link
            continue
        assert cell.execution_count is not None, "its outputs were never stored"
        for output in cell.outputs:
            data = output.get("data", {})
            assert output.output_type != "error" and output.get("name") != "stderr"
            assert not re.search(
                r"/(home|root|tmp|work)/", output.get("text", data.get("text/plain", ""))
            )
            assert not any("widget" in kind for kind in data)
            assert "fig-alt:" in cell.source or not any(kind.startswith("image/") for kind in data)


def test_the_api_page_has_every_public_name():
    page = "".join(
        o.data["text/markdown"]
        for c in NOTEBOOKS["reference/api.ipynb"]
        for o in c.get("outputs", [])
    )
    for package in ["", ".ssm", ".eye", ".frequency", ".training", ".dense", ".explore"]:
        module = importlib.import_module(f"saccade_nb{package}")
        for name in module.__all__:
            assert getattr(module, name) is not None and f"`{name}`" in page
