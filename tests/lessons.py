"""The course's notebooks, read once."""

import ast
import contextlib
import importlib
import io
import linecache
import re

import nbformat
import torch
from helpers import ROOT

from saccade_nb.course.exercises import check

NOTEBOOKS = {
    path.relative_to(ROOT / "nbs").as_posix(): nbformat.v4.reads(path.read_text("utf-8")).cells
    for path in sorted((ROOT / "nbs").rglob("*.ipynb"))
    if ".ipynb_checkpoints" not in path.parts
}
LESSONS = [name for name in NOTEBOOKS if name[0].isdigit() and "/" in name]
SOLUTIONS = {
    match[2]: (name, match[1])
    for name, cells in NOTEBOOKS.items()
    for cell in cells
    for match in re.finditer(
        r"Solution</summary>\s*```python\n(def (\w+).*?)```", cell.source, re.S
    )
}


def scope_of(notebook):
    """The names that a solution may use: what its lesson imports, and what it exports."""
    scope = {"torch": torch}
    for cell in (cell for cell in NOTEBOOKS[notebook] if cell.cell_type == "code"):
        for module in re.findall(r"^#\| default_exp (\S+)", cell.source):
            scope |= vars(importlib.import_module(f"saccade_nb.{module}"))
        for node in ast.parse(cell.source).body:
            if isinstance(node, ast.Import | ast.ImportFrom):
                exec(ast.unparse(node), scope)
    return scope


def verdict(scope, source, exercise):
    """What `check` prints for the function that `source` defines."""
    scope = scope | {"check": lambda function: None}
    name = f"<{exercise} {hash(source)}>"  # Triton and the checker read a function's source
    linecache.cache[name] = (len(source), None, source.splitlines(True), name)
    exec(compile(source, name, "exec"), scope)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        check(scope[exercise])
    return printed.getvalue()
