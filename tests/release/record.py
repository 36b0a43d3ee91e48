"""Write down a release: PYTHONPATH=CHECKOUT:CHECKOUT/tests python tests/release/record.py FOLDER"""

import ast
import json
import re
import shutil
import signal
import sys
from contextlib import chdir, suppress
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import surface

import saccade_nb as nb

CHECKOUT = Path(nb.__file__).parent.parent
API = ["", ".ssm", ".ssm.family", ".eye", ".frequency", ".training", ".dense", ".experiments"]
API += [".explore"]


def pages():
    """The README, and each page's and lesson's visible cells, as (is it code, its text)."""
    yield [(False, (CHECKOUT / "README.md").read_text("utf-8"))]
    for file in sorted(CHECKOUT.glob("nbs/**/*.ipynb")):
        if "toolbox" not in file.relative_to(CHECKOUT).parts:
            cells = json.loads(file.read_text("utf-8"))["cells"]
            cells = [(cell["cell_type"] == "code", "".join(cell["source"])) for cell in cells]
            yield [cell for cell in cells if not re.search(r"#\| (hide|echo: false)", cell[1])]


def shown_names():
    """What the API page lists, what any page imports, and what a lesson exports."""
    for module in (import_module(f"saccade_nb{package}") for package in API):
        yield from (f"{module.__name__}:{name}" for name in module.__all__)
    for cells in pages():
        for is_code, text in cells:
            if exported := re.match(r"#\| default_exp (\S+)", text):
                module = import_module(f"saccade_nb.{exported[1]}")
                yield from (f"{module.__name__}:{name}" for name in module.__all__)
            for code in [text] if is_code else re.findall(r"``` ?python\n(.*?)```", text, re.S):
                with suppress(SyntaxError):  # a fragment
                    for node in ast.walk(ast.parse(code)):
                        if isinstance(node, ast.ImportFrom) and "saccade_nb" in node.module:
                            yield from (f"{node.module}:{each.name}" for each in node.names)


def surface_shown():
    text = "\n".join(text for cells in pages() for _, text in cells)
    used = {"", *re.findall(r"[.`](\w+)", text)}

    def members(name):
        thing = surface.imported(name)
        return {
            member: parameters
            for member, parameters in surface.describe(thing).items()
            if member in used or (name.startswith("saccade_nb:") and getattr(thing, member).__doc__)
        }

    micros = [name for name in nb.list_models() if name.endswith("_micro")]
    return {
        "names": {name: members(name) for name in sorted(set(shown_names()))},
        "attributes": {name: sorted(surface.attributes(name) & used) for name in micros},
    }


def results():
    models = [name for name in nb.list_models(pretrained=True) if ".in1k" not in name]
    return {name: surface.predicted(name, "tulips", {}) for name in models}


def runs(names, progress):
    """Each run stopped half way, and the losses of the same run unbroken."""

    def interrupt(progress):
        if len(progress.losses) == 2:
            signal.raise_signal(signal.SIGINT)

    for data in (Path(__file__).parent / "data").iterdir():
        shutil.copytree(data, data.name)
    for name in names:
        recipe = nb.Recipe(updates=5, batch_size=4, backend="torch").replace(**surface.RUNS[name])
        folder, losses = Path("half_done", name), nb.train(recipe, progress=False).losses
        with patch.object(progress, "updated", interrupt), suppress(KeyboardInterrupt):
            nb.train(recipe, out=folder, progress=False)
        (folder / ".lock").unlink()
        folder.with_suffix(".json").write_text(json.dumps(losses) + "\n")
    for data in (Path(__file__).parent / "data").iterdir():
        shutil.rmtree(data.name)


if __name__ == "__main__":
    from helpers import Progress

    Path(sys.argv[1]).mkdir()
    with chdir(sys.argv[1]):
        recipes = sorted(CHECKOUT.glob("saccade_nb/data/recipes/*.toml"))
        tables = surface_shown() | {
            "commands": surface.commands(),
            "architectures": {name: surface.architecture(name) for name in nb.list_models()},
            "recipes": {file.stem: nb.Recipe.load(file.stem).to_toml() for file in recipes},
            "results": results(),
        }
        for name, table in tables.items():
            lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in table.items()]
            Path(f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        runs(surface.RUNS, Progress)
