"""Run notebooks top to bottom, each in a fresh kernel. With --save, store their new outputs."""

import argparse
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError

WIDGET = "application/vnd.jupyter.widget-view+json"


def storable(output: nbformat.NotebookNode) -> bool:
    """A widget is dead without its kernel, so it is stored as pictures or not at all."""
    data = output.get("data", {})
    return data.pop(WIDGET, None) is None or "image/png" in data


def run(path: Path, save: bool) -> None:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook, timeout=600, record_timing=False, store_widget_state=False, coalesce_streams=True
    )
    client.extra_arguments = ["--IPKernelApp.log_level=ERROR"]
    settings = {"HF_HUB_OFFLINE": "1", "SACCADE_NB_FRAMES": "1" if save else ""}
    with tempfile.TemporaryDirectory() as scratch:
        client.execute(cwd=scratch, env=os.environ | settings)
    if save:
        notebook.metadata = {"kernelspec": notebook.metadata.kernelspec}
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.outputs = [output for output in cell.outputs if storable(output)]
        nbformat.write(notebook, path)


def passes(path: Path, save: bool) -> bool:
    start = time.monotonic()
    try:
        run(path, save)
    except CellExecutionError as error:
        print(f"FAILED {path}\n{error}", flush=True)
        return False
    print(f"ok {time.monotonic() - start:5.1f} s  {path}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="default: every notebook in nbs/")
    parser.add_argument("--save", action="store_true")
    options = parser.parse_args()
    everything = [p for p in Path("nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts]
    paths = options.paths or sorted(everything)
    # Stored outputs may show timings, so those notebooks get the machine to themselves.
    with ProcessPoolExecutor(1 if options.save else min(4, os.cpu_count() or 1)) as pool:
        failed = list(pool.map(passes, paths, [options.save] * len(paths))).count(False)
    print(f"notebooks: {len(paths) - failed} passed, {failed} failed")
    return 1 if failed or not paths else 0


if __name__ == "__main__":
    sys.exit(main())
