"""Imports point one way, from the top layer to the bottom one."""

import ast
from importlib.util import resolve_name

import pytest
from helpers import ROOT

FAMILIES = {"fovea", "dense", "eye", "frequency"}
LAYERS = [
    {"cli", "lab", "experiments", "explore", "exercises", "exercise_cases"},
    {"training", "inference"},
    {"fovea", "dense"},
    {"eye", "frequency"},
]
MODULES = sorted((ROOT / "saccade_nb").rglob("[!_]*.py"))


def layer(part):
    return next((i for i, parts in enumerate(LAYERS) if part in parts), len(LAYERS))


def imports(file):
    """Each imported module's name in parts, and whether it is imported with the file itself."""
    tree, package = (
        ast.parse(file.read_text("utf-8")),
        ".".join(file.relative_to(ROOT).parent.parts),
    )
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            name = resolve_name("." * node.level + (node.module or ""), package)
            yield name.split("."), node in tree.body
        elif isinstance(node, ast.Import):
            yield from ((alias.name.split("."), node in tree.body) for alias in node.names)


@pytest.mark.parametrize("file", MODULES, ids=lambda file: file.relative_to(ROOT).as_posix())
def test_a_module_imports_only_from_its_layer_and_below(file):
    own = file.relative_to(ROOT).parts[1].removesuffix(".py")
    for (top, *rest), at_once in imports(file):
        assert own == "explore" or not at_once or top not in ("matplotlib", "ipywidgets")
        if top != "saccade_nb" or not rest or (rest[0] == "explore" and not at_once):
            continue  # a result may fetch its drawing code when it is asked to draw
        assert layer(rest[0]) >= layer(own), f"{own} imports {'.'.join(rest)}"
        assert not (own in LAYERS[1] and rest[0] in FAMILIES), f"{own} knows the family {rest[0]}"
