"""The layout: imports point one way, the lessons are the library, and each seam is in one place."""

import ast
import re
from functools import cache
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from helpers import ROOT
from lessons import LESSONS, NOTEBOOKS

# Each may import from those after it.
ORDER = [
    "cli", "_options", "course", "explore", "experiments", "bench", "inspection", "vit", "training",
    "inference", "fovea", "dense", "eye", "frequency", "zoo", "tasks", "ssm", "inputs", "_util",
]  # fmt: skip
TAUGHT = {
    "ssm": "selective associative duality layers stack family",
    "eye": "paths glimpses losses model reading",
    "frequency": "dct bands serialization plain routes pyramid attention transformers",
    "inputs": "augment",
    "training": "optimizers learner loop teachers",
    "fovea": "gaze calibration model policy saccade",
    "dense": "backbone metrics upernet maskrcnn",
    "vit": "mixer model converting finder looks",
}
FAMILIES = {"vit", "fovea", "dense", "eye", "frequency"}
FILES = {
    ".".join(file.relative_to(ROOT / "saccade_nb").with_suffix("").parts): file
    for file in sorted((ROOT / "saccade_nb").rglob("*.py"))
    if file.parent.name != "saccade_nb" or not file.name.startswith(("__", "_modidx"))
}
TEXTS = {module: file.read_text("utf-8") for module, file in FILES.items()}
EXPORTERS = {
    module: name
    for name, cells in NOTEBOOKS.items()
    for cell in cells
    for module in re.findall(r"^#\| default_exp (\S+)", cell.source)
}


@cache
def imports_of(module):
    """The full name of everything that a module imports, at its top or later."""
    package, names = f"saccade_nb.{module}".rpartition(".")[0], []
    for node in ast.walk(ast.parse(TEXTS[module])):
        if isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{base}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
    return names


def home(name):
    """The module of ours that an imported name is, or is in."""
    name = name.removeprefix("saccade_nb.")
    options = [f"{n}{end}" for n in (name, name.rpartition(".")[0]) for end in ("", ".__init__")]
    return next((option for option in options if option in FILES), None)


@pytest.mark.parametrize("module", FILES)
def test_a_module_is_short_and_imports_only_from_below(module):
    own = module.partition(".")[0]
    code = [line for line in TEXTS[module].splitlines() if line and not line.startswith("# %%")]
    assert len(code) <= 600
    for name in imports_of(module):
        top = name.partition(".")[0]
        assert own == "explore" or top not in ("matplotlib", "ipywidgets")
        if top == "saccade_nb" and name != "saccade_nb.__version__":
            assert home(name), f"{name} has no module, or comes by way of the top of the package"
            other = home(name).partition(".")[0]
            assert ORDER.index(other) >= ORDER.index(own), f"{own} imports {name}"
            assert own not in ("training", "inference") or other not in FAMILIES


def test_no_imports_run_in_a_circle():
    ours = {m: {home(n) for n in imports_of(m) if n.startswith("saccade_nb.")} for m in FILES}
    TopologicalSorter({module: others - {module} for module, others in ours.items()}).prepare()


def test_training_knows_no_familys_weights_and_its_loop_reads_no_recipe():
    for module in (name for name in FILES if name.startswith(("training.", "inference"))):
        assert not re.search('A_log|_log"|pos_embed|cls_token|position_bias|_proj', TEXTS[module])
    assert "recipe." not in TEXTS["training.loop"].partition("def fit(")[2]


@pytest.mark.parametrize("package", TAUGHT)
def test_what_a_lesson_teaches_is_exported_by_it(package):
    modules = [f"{package}.{name}" for name in TAUGHT[package].split()]
    assert [module for module in modules if EXPORTERS.get(module) not in LESSONS] == []


def test_kernels_live_under_the_back_ends():
    """The checker of the Triton lesson launches the reader's kernel, and has none of its own."""
    compilers = {"numba", "llvmlite", "triton", "mamba_ssm"}
    users = {m for m in FILES if compilers & {name.partition(".")[0] for name in imports_of(m)}}
    assert {m for m in users if not m.startswith("ssm.backends.")} == {"course._cases.kernels"}


def test_no_code_asks_whose_code_it_is():
    """A class's module may be written down, but nothing may depend on which it is."""
    asks = r"""__module__\s*(==|!=|in |not in |\.)|(==|!=) [\w.()]+__module__|["']__module__["']"""
    assert [module for module, text in TEXTS.items() if re.search(asks, text)] == []


def test_one_module_knows_the_past():
    past = r"\b0\.1\.0\b|first release|_compat\b"
    assert {module for module, text in TEXTS.items() if re.search(past, text)} <= {"zoo.migrations"}


def test_the_toolbox_and_the_tests_mirror_the_package():
    assert set(EXPORTERS) == {module for module in FILES if not module.endswith("__init__")}
    for module, notebook in EXPORTERS.items():
        path = "/".join(part.lstrip("_") for part in module.split("."))  # nbdev skips a leading _
        assert notebook[0].isdigit() or notebook == f"toolbox/{path}.ipynb"
    for folder in {
        file.parent.relative_to(ROOT / "tests") for file in ROOT.glob("tests/**/test_*.py")
    }:
        assert (ROOT / "saccade_nb" / folder).is_dir() or folder.name == "release"


def test_every_import_in_a_notebook_names_a_module():
    for notebook, cells in NOTEBOOKS.items():
        for source in (cell.source for cell in cells if cell.cell_type == "code"):
            for name in re.findall(r"from (saccade_nb\.\S+) import", source):
                module = name.removeprefix("saccade_nb.")
                assert module in FILES or f"{module}.__init__" in FILES, (notebook, name)
