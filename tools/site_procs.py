"""What nbdev does to each notebook on its way to the site. pyproject.toml names these."""

import ast
import html
import json
import re
from functools import cache
from pathlib import Path

from nbdev.process import Processor

FRAMES = "application/vnd.saccade-nb.frames+json"
NBS = Path(__file__).parent.parent / "nbs"
API = NBS / "reference" / "api.ipynb"


def _label(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _control(control: dict) -> str:
    labels, start = [_label(value) for value in control["values"]], control["start"]
    name = html.escape(control["name"])
    if isinstance(control["values"][0], str):
        options = "".join(
            f"<option{' selected' * (i == start)}>{html.escape(label)}</option>"
            for i, label in enumerate(labels)
        )
        return f'<label>{name} <select autocomplete="off">{options}</select></label>'
    return (
        f'<label>{name} <input type="range" autocomplete="off" max="{len(labels) - 1}" '
        f'value="{start}" data-labels="{" ".join(labels)}"><output>{labels[start]}</output></label>'
    )


def _image(kind: str, base64: str, alt: str) -> str:
    return f'<img alt="{html.escape(alt)}" src="data:image/{kind};base64,{base64}">'


def _slider(stored: dict, alt: str) -> str:
    """Controls above the starting frame. nbs/sliders.html brings them to life."""
    first = 0
    for control in stored["controls"]:
        first = first * len(control["values"]) + control["start"]
    return (
        f'<div class="explorer"><div>{"".join(map(_control, stored["controls"]))}</div>'
        f"{_image('webp', stored['frames'][first], alt)}"
        f'<script type="application/json">{json.dumps(stored["frames"])}</script></div>'
    )


class MovingFigures(Processor):
    """Turn an explorer's stored frames into a working slider, and show an animation."""

    def cell(self, cell):
        for output in cell.get("outputs", []):
            data = output.get("data", {})
            if FRAMES in data or "image/gif" in data:
                alt = re.search(r"fig-alt: (.*)", cell.source)[1].strip('"')
                if FRAMES in data:
                    block = _slider(data[FRAMES], alt)
                else:
                    block = _image("gif", "".join(data["image/gif"]).strip(), alt)
                # Given text/html, Quarto would load jQuery from another host.
                output["data"] = {"text/markdown": f"```{{=html}}\n{block}\n```"}


class FoldedImports(Processor):
    """Fold away a cell that only imports, so that a lesson opens with its question and picture."""

    def cell(self, cell):
        body = ast.parse(cell.source).body if cell.cell_type == "code" else []
        if len(body) > 2 and all(isinstance(node, ast.Import | ast.ImportFrom) for node in body):
            cell.source = f'#| code-fold: true\n#| code-summary: "Imports"\n{cell.source}'


@cache
def _public_names() -> set[str]:
    return set(re.findall(r'id=\\"api-(\w+)\\"', API.read_text("utf-8")))


class ApiLinks(Processor):
    """Link the first mention of each public name in a page's prose to the API page."""

    def begin(self):
        self.waiting = set(_public_names())

    def cell(self, cell):
        def link(match: re.Match) -> str:
            if match[1] not in self.waiting:
                return match[0]
            self.waiting.remove(match[1])
            return f"[{match[0]}](/reference/api.ipynb#api-{match[1]})"

        if cell.cell_type == "markdown":
            skipped = r"```.*?```|\[[^\]\n]*\]\([^)]*\)|^[#>|][^\n]*"  # code, links, titles, tables
            cell.source = re.sub(rf"{skipped}|`(\w+)`", link, cell.source, flags=re.S | re.M)
