import json
import signal
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors import safe_open

from saccade_nb import Recipe, train
from saccade_nb.training._session import Progress

ROOT = Path(__file__).parent.parent
GOLDEN = ROOT / "tests" / "golden"
LAYOUTS = json.loads((GOLDEN / "layouts.json").read_text())
# Recipe overrides for a run of a second or so.
QUICK = {
    "epochs": 2,
    "batch_size": 8,
    "model_args": {"dim": 32, "depth": 1},
    "task": {"size": 20, "steps": 8, "train_steps": 8},
}
# The start of a script that fails if Gloo's threads outlast the library's exit handler. Such a
# process aborts now and then as Python shuts down.
LEAVES_NO_THREADS = """
import atexit, contextlib, os, pathlib, time

@atexit.register
def wait_for_gloo():
    for _ in range(200):  # Linux lists a thread for a moment after it has ended
        with contextlib.suppress(OSError):
            threads = pathlib.Path("/proc/self/task").glob("*/comm")
            if not any("gloo" in name.read_text() for name in threads):
                return
        time.sleep(0.1)
    os.write(2, b"Gloo's threads are still running")
    os._exit(1)
"""


def quick(data, out=None, **overrides):
    return train(Recipe().replace(**QUICK).replace(**overrides), data, out, progress=False)


def interrupt(monkeypatch, after, number=signal.SIGINT):
    """Send this process a signal once a run has made `after` updates."""

    def updated(progress):
        if len(progress.losses) == after:
            signal.raise_signal(number)

    monkeypatch.setattr(Progress, "updated", updated)


def close(actual, expected, tolerance=1e-4):
    """Equal to within `tolerance` of the largest expected magnitude."""
    expected = expected.detach().double()
    limit = tolerance * expected.abs().max().item() + 1e-12
    torch.testing.assert_close(actual.detach().double(), expected, rtol=0, atol=limit)


def golden(name):
    """A golden file's tensors and its constructor arguments."""
    with safe_open(GOLDEN / f"{name}.safetensors", "pt") as file:
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
        return tensors, json.loads(file.metadata()["config"])


def weights_of(tensors):
    return {k: v for k, v in tensors.items() if not k.startswith(("input.", "expected."))}


def layout_shapes(name):
    return {
        key.format(i=i): tuple(entry["shape"])
        for key, entry in LAYOUTS[name]["tensors"].items()
        for i in range(entry["count"])
    }


def same_weights(one, other):
    ours, theirs = one.state_dict(), other.state_dict()
    return ours.keys() == theirs.keys() and all(torch.equal(ours[k], theirs[k]) for k in ours)


def picture(file, seed=0, side=32):
    """Write an image of noise."""
    file.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(seed).integers(0, 256, (side, side, 3), np.uint8)
    Image.fromarray(noise).save(file)
    return file
