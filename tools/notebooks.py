"""Run notebooks top to bottom, each in a fresh kernel. With --save, store their new outputs."""

import argparse
import asyncio
import base64
import gc
import io
import multiprocessing
import os
import re
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelClient, write_connection_file
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError
from PIL import Image

WIDGET = "application/vnd.jupyter.widget-view+json"

# Importing these takes longer than most notebooks do, so each kernel is forked from one process
# that has imported them, and done nothing else.
SLOW_TO_IMPORT = [
    "ipykernel.kernelapp", "ipywidgets", "matplotlib.pyplot", "numba", "scipy.stats", "torch",
    "torch._dynamo", "torchvision.transforms.v2", "accelerate", "ipykernel.debugger", "filelock",
    "numba.np.arraymath", "numba.np.linalg", "numba.cpython.unicode", "numba.typed",
]  # fmt: skip
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([*SLOW_TO_IMPORT, "nbclient"])


def serve(connection: str, folder: str) -> None:
    from ipykernel.kernelapp import IPKernelApp

    os.chdir(folder)
    gc.freeze()  # or every collection would walk through all that was imported
    options = ["--log-level=ERROR", "--HistoryManager.enabled=False"]
    IPKernelApp.launch_instance(["-f", connection, *options], parent_handle=os.getppid())


async def run(notebook: nbformat.NotebookNode, folder: str) -> None:
    connection, _ = write_connection_file(
        f"{folder}/.kernel", transport="ipc", ip=f"{folder}/.port"
    )
    kernel = FORKS.Process(target=serve, args=(connection, folder))
    channels = AsyncKernelClient(connection_file=connection)
    channels.load_connection_file()
    channels.is_alive = kernel.is_alive
    client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
    client.kc = channels
    kernel.start()
    channels.start_channels(hb=False)
    try:
        await channels.wait_for_ready(timeout=120)
        for number, cell in enumerate(notebook.cells):
            await client.async_execute_cell(cell, number, client.code_cells_executed + 1)
    finally:
        channels.shutdown()
        kernel.join(5)
        kernel.kill()
        channels.stop_channels()


def storable(output: nbformat.NotebookNode) -> bool:
    """A widget is dead without its kernel, so it is stored as images or not at all."""
    data = output.get("data", {})
    is_widget = data.pop(WIDGET, None) is not None
    return "image/png" in data if is_widget else output.get("text") != ""  # or it was only a bar


def packed(png: str) -> dict[str, str]:
    """A plot with a palette, or a photo as a JPEG, since the figures are much of the wheel."""
    image, file = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB"), io.BytesIO()
    few = image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    few.putpalette([255 if value > 247 else value for value in few.getpalette()])  # keep white
    is_photo = len(image.getcolors(2**24)) > 6000
    kind, options = ("jpeg", {"quality": 88}) if is_photo else ("png", {})
    (image if is_photo else few).save(file, kind, optimize=True, **options)
    return {f"image/{kind}": base64.b64encode(file.getvalue()).decode()}


def store(notebook: nbformat.NotebookNode, path: Path) -> None:
    notebook.metadata = {"kernelspec": notebook.metadata.kernelspec}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            if line := re.search(
                r"^#\| fig-alt: (.*)\n", cell.source, re.M
            ):  # out of a reader's way
                cell.source, cell.metadata["alt"] = (
                    cell.source.replace(line[0], ""),
                    line[1].strip('"'),
                )
            for output in cell.outputs:
                if output.get("name") == "stdout":
                    output.text = re.sub(
                        r"^.*(\r|\d+/\d+ \[\d\d:).*\n?", "", output.text, flags=re.M
                    )
            cell.outputs = [output for output in cell.outputs if storable(output)]
            for data in (output.get("data", {}) for output in cell.outputs):
                if "image/png" in data:
                    data.update(packed(data.pop("image/png")))
    nbformat.write(notebook, path)


def passes(path: Path, save: bool) -> bool:
    start, notebook = time.monotonic(), nbformat.read(path, as_version=4)
    try:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(run(notebook, folder))
    except (CellExecutionError, CellTimeoutError, DeadKernelError) as error:
        print(f"FAILED {path}\n{error}", flush=True)
        return False
    if save:
        store(notebook, path)
    print(f"ok {time.monotonic() - start:5.1f} s  {path}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="default: every notebook in nbs/")
    parser.add_argument("--save", action="store_true")
    options = parser.parse_args()
    everything = [p for p in Path("nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in p.parts]
    paths = options.paths or sorted(everything)
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["SACCADE_NB_PROGRESS"] = os.devnull
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"  # or importing the debugger prints a warning
    if options.save:
        os.environ["SACCADE_NB_FRAMES"] = "1"
    if not shutil.which("nvidia-smi"):  # the fork server imports Triton, which reads this once
        os.environ.setdefault("TRITON_INTERPRET", "1")
    os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"
    # Stored outputs may show timings, so those notebooks get the machine to themselves.
    # Otherwise a spare thread keeps the cores busy while a kernel starts or stops.
    with ThreadPoolExecutor(1 if options.save else min(4, os.cpu_count() or 1) + 1) as pool:
        failed = list(pool.map(passes, paths, [options.save] * len(paths))).count(False)
    print(f"notebooks: {len(paths) - failed} passed, {failed} failed")
    return 1 if failed or not paths else 0


if __name__ == "__main__":
    sys.exit(main())
