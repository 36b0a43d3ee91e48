"""Build the site in _docs: a page for each notebook, the lessons to download, and the wheel."""

import argparse
import html
import json
import posixpath
import re
import shutil
import subprocess
import sys
import textwrap
from collections import defaultdict
from pathlib import Path, PurePosixPath

import nbformat
from nbdev.config import nbpath2html
from nbdev.quarto import nbdev_proc_nbs
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_raw_cell

from saccade_nb import __version__
from saccade_nb.explore._explorer import FRAMES

SOURCE, STAGE, SITE = Path("nbs"), Path("_proc"), Path("_docs")
WHEEL = f"saccade_nb-{__version__}-py3-none-any.whl"
GITHUB = re.compile(r"https://github\.com/([\w.-]+)/([\w.-]+?)(?:\.git)?/?")
LINK = re.compile(r"(?<=\]\()(?=[\w.#])([\w./]+\.ipynb)?(#[^)\s]+)?(?=\))")
MOVED = {  # pages that an earlier version had, and where their matter is now
    "2_saccades/watching.html": "2_saccades/reading.html",
    "4_training/sweeps.html": "reference/sweeps.html",
    "4_training/checkpoints.html": "reference/checkpoints.html",
    "7_experiments/depth.html": "7_experiments/loss.html",
    "7_experiments/bands.html": "7_experiments/serialization.html",
}
REDIRECT = """<!doctype html><meta charset="utf-8"><title>Moved</title>
<meta http-equiv="refresh" content="0; url=../{0}"><a href="../{0}">This page has moved.</a>
"""
FIRST_CELL = """\
import sys
from importlib.util import find_spec

if not find_spec("saccade_nb"):
    raise ModuleNotFoundError(
        "This lesson needs saccade_nb, whose wheel is on the course's site. "
        "Run the next line in a new cell, and then restart the kernel.\\n"
        "%pip install {wheel}"
    )
if "google.colab" in sys.modules:
    sys.modules["google.colab"].output.enable_custom_widget_manager()  # for the sliders"""


def number(name: str) -> str:
    """`2.1 ` for 2_saccades/01_scan_paths.ipynb, and nothing for what is not a lesson."""
    match = re.match(r"(\d+)_\w+/(\d+)_", name)
    return f"{match[1]}.{int(match[2])} " if match else ""


def place(name: str) -> tuple[str, str]:
    """The page that shows a notebook, and its anchor there.

    Quarto takes a second or more for any page, so the modules of a toolbox folder share one.
    """
    top, *rest = PurePosixPath(name).with_suffix("").parts
    if top != "toolbox" or len(rest) == 1:
        return name, ""
    return f"toolbox/{'-'.join(rest[:-1])}.ipynb", f"#module-{rest[-1]}"


def relinked(text: str, name: str, home: str = "") -> str:
    """Point the links in notebook `name` at their pages: for Quarto, or at the site `home`."""

    def link(match: re.Match) -> str:
        heading = match[2] or ""  # as JupyterLab names it; Quarto drops capitals and punctuation
        if not heading.startswith(("#api-", "#code-")):
            heading = re.sub(r"[^#\w.-]", "", heading.lower())
        if not match[1]:
            return match[2] if home else heading
        target = posixpath.normpath(posixpath.join("/", posixpath.dirname(name), match[1]))
        page, anchor = place(target[1:])
        address = home + nbpath2html(page).as_posix() if home else f"/{page}"
        return address + (heading or anchor)

    return LINK.sub(link, text)


def home_of(repository: str) -> str:
    """Where GitHub Pages serves the site. nbs/page.js replaces it with where the site is."""
    if not repository:
        return "./"
    owner, project = GITHUB.fullmatch(repository).groups()
    host = f"{owner.lower()}.github.io"
    return f"https://{host}/" if project.lower() == host else f"https://{host}/{project}/"


def links_above(name: str, repository: str) -> str:
    """The ways to take a notebook away, as Markdown."""
    links = []
    if name == "reference/install.ipynb":
        links.append(f'<a href="../{WHEEL}">Download the wheel</a>')
    if name[0].isdigit():  # without the query, Quarto would take this for a link to a page
        root = "../" * name.count("/")
        links.append(
            f'<a href="{root}lessons/{name}?download" data-home="{home_of(repository)}" '
            f'download="{posixpath.basename(name)}">Download this notebook</a>'
        )
    if repository:
        project = "/".join(GITHUB.fullmatch(repository).groups())
        if name[0].isdigit():  # the workflow copies the downloads to this branch
            colab = f"https://colab.research.google.com/github/{project}/blob/colab/{name}"
            links.append(f'<a href="{colab}">Open in Colab</a>')
        links.append(f'<a href="https://github.com/{project}/blob/main/nbs/{name}">Source</a>')
    return f'```{{=html}}\n<p class="take-away">{" ".join(links)}</p>\n```' if links else ""


def front_matter(**fields: str) -> nbformat.NotebookNode:
    return new_raw_cell(f"---\n{json.dumps(fields)}\n---")


def heading(name: str) -> tuple[str, str]:
    """A notebook's title and the line below it."""
    first = json.loads((SOURCE / name).read_bytes())["cells"][0]
    title, about = re.match(r"# (.*)\n+> (.*)", "".join(first["source"])).groups()
    return number(name) + title, relinked(about, name)


def body(name: str, repository: str) -> list[nbformat.NotebookNode]:
    """The cells that nbdev made of a notebook, less its title."""
    cells = nbformat.v4.reads((STAGE / name).read_text("utf-8")).cells[1:]
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = relinked(cell.source, name)
            cell.source = re.sub(
                r"```\w+(?=\n[^`]*\./saccade_nb-\S+whl)", "```{.sh .from-site}", cell.source
            )
        for data in (output.get("data", {}) for output in cell.get("outputs", [])):
            if "text/markdown" in data:
                data["text/markdown"] = relinked(data["text/markdown"], name)
    return (
        cells
        if name == "index.ipynb"
        else [new_markdown_cell(links_above(name, repository)), *cells]
    )


def section(name: str, repository: str) -> list[nbformat.NotebookNode]:
    """A toolbox notebook as one part of its folder's page."""
    (title, about), cells, module = heading(name), body(name, repository), Path(name).stem
    for cell in cells:
        if cell.cell_type == "markdown":
            cell.source = re.sub(r"^##+ ", r"#\g<0>", cell.source, flags=re.M)
        cell.source = cell.source.replace(
            'summary: "Imports"', f'summary: "What {module} imports"', 1
        )
    return [new_markdown_cell(f"## {title} {{{place(name)[1]}}}\n\n`{module}`: {about}"), *cells]


def stage(names: list[str], repository: str) -> None:
    """Replace each notebook that nbdev has staged by its page, or by its share of one."""
    pages = defaultdict(list)
    for name in names:
        pages[place(name)[0]].append(name)
    for page, members in pages.items():
        if members == [page]:
            (title, about), cells = heading(page), body(page, repository)
        else:
            title = Path(page).stem.replace("-", ".")
            about = (
                f"The notebooks of `nbs/toolbox/{title.replace('.', '/')}`, one for each module."
            )
            cells = [cell for name in members for cell in section(name, repository)]
        top = front_matter(
            title=title, description=about, **{"output-file": nbpath2html(page).name}
        )
        kernel = {"display_name": "python3", "language": "python", "name": "python3"}
        notebook = new_notebook(metadata={"kernelspec": kernel})
        notebook.cells = [top, *cells]
        for position, cell in enumerate(notebook.cells):
            cell.id = str(position)
        for name in members:
            (STAGE / name).unlink()
        (STAGE / page).write_text(nbformat.v4.writes(notebook), "utf-8")


def download(name: str, home: str) -> str:
    """A lesson that needs no file beside it, and says how to install the package."""
    notebook = nbformat.read(SOURCE / name, 4)
    notebook.cells[0].source = notebook.cells[0].source.replace("# ", f"# {number(name)}", 1)
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = relinked(cell.source, name, home)
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(FRAMES, None)
    notebook.cells.insert(1, new_code_cell(FIRST_CELL.format(wheel=home + WHEEL), id="install"))
    return nbformat.writes(notebook)


def index_public_names() -> None:
    """Give each name on the API page its own place in the search, and shorten the toolbox's."""
    entries = json.loads((SITE / "search.json").read_bytes())
    entries = [entry for entry in entries if not entry["href"].startswith("reference/api.html#")]
    for entry in entries:
        if entry["href"] == "reference/api.html":
            entry["text"] = heading("reference/api.ipynb")[1]
        if entry["href"].startswith("toolbox/"):  # its code would be half of the index
            entry["section"] += entry["section"] and ": the code"  # or it would tie with a name
            defined = re.findall(r"^(?:def|class) ([a-zA-Z]\w*)", entry["text"], re.M)
            entry["text"] = f"{textwrap.shorten(entry['text'], 400)} {', '.join(defined)}"
    page = (SITE / "reference/api.html").read_text("utf-8").partition("</main>")[0]
    names = set(re.findall(r'id="api-(\w+)"', page))
    for entry in entries:  # a heading that is also a public name would tie with it
        for key in ["title", "section"]:
            entry[key] += ", in the text" * (entry[key] in names)
    for part in page.split('<a id="api-')[1:]:
        name = part.partition('"')[0]
        text = html.unescape(re.sub(r"<[^>]*>", "", part.partition("</h3>")[2]))
        href, text = f"reference/api.html#api-{name}", html.escape(" ".join(text.split()), False)
        entries.append({"objectID": href, "href": href, "title": name, "section": "", "text": text})
    (SITE / "search.json").write_text(json.dumps(entries), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repository", default="", help="https://github.com/OWNER/NAME")
    parser.add_argument("only", nargs="*", help="renew only the pages of these notebooks")
    options = parser.parse_args()
    repository, only = options.repository, [name.removeprefix("nbs/") for name in options.only]
    if repository and not GITHUB.fullmatch(repository):
        parser.error(f"the repository is {repository}, but must be https://github.com/OWNER/NAME")
    files = [file for file in SOURCE.rglob("*.ipynb") if ".ipynb_checkpoints" not in file.parts]
    names = sorted(file.relative_to(SOURCE).as_posix() for file in files)
    if unknown := set(only) - set(names):
        parser.error(f"nbs/ has no notebook {', '.join(sorted(unknown))}")

    shutil.rmtree(STAGE, ignore_errors=True)
    nbdev_proc_nbs.__wrapped__(n_workers=0)
    stage(names, repository)
    for target in sorted({STAGE / place(name)[0] for name in only}) or [STAGE]:
        subprocess.run(["quarto", "render", target], check=True)
    for name in (name for name in only or names if name[0].isdigit()):
        file = STAGE / SITE / "lessons" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(download(name, home_of(repository)), "utf-8")
    if only:  # Quarto leaves a search index of just those pages, and a stand-in for the home page
        partial = ["search.json", *(["index.html"] if "index.ipynb" not in only else [])]
        ignore = shutil.ignore_patterns(*partial)
        shutil.copytree(STAGE / SITE, SITE, ignore=ignore, dirs_exist_ok=True)
        return
    shutil.rmtree(SITE, ignore_errors=True)
    (STAGE / SITE).rename(SITE)
    index_public_names()
    for old, new in MOVED.items():
        (SITE / old).write_text(REDIRECT.format(new), "utf-8")
    # By way of a source archive, so that nothing left from an earlier build gets in.
    subprocess.run([sys.executable, "-m", "build", "-q", "-o", STAGE / "dist"], check=True)
    (STAGE / "dist" / WHEEL).rename(SITE / WHEEL)


if __name__ == "__main__":
    main()
