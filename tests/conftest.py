import gc
import os

import torch

if not torch.cuda.is_available():  # Triton reads this as it is imported, as torchvision does
    os.environ.setdefault("TRITON_INTERPRET", "1")

os.environ["SACCADE_NB_PROGRESS"] = os.devnull  # or the solutions would count as your passes

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

from saccade_nb import create_model, load_dataset

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported stays, so the garbage collector need not walk through it again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def seeded():
    torch.default_generator.manual_seed(0)
    if torch.cuda.is_available():
        torch.cuda.manual_seed_all(0)


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr("saccade_nb.zoo.registry._REGISTERED", {})
    monkeypatch.setattr("saccade_nb.zoo.registry._MIXERS", {})


@pytest.fixture
def eye():
    model = create_model("mambaeye_micro", num_classes=3, dim=32, depth=2).eval()
    model.task = model.task.changed(size=32, steps=20)
    return model


@pytest.fixture
def photos(tmp_path):
    """Class folders with awkward names, of 20 Fashion-MNIST images each, in several sizes."""
    data, root = load_dataset("fashion_mini"), tmp_path / "my photos"
    for label, name in {1: "$trousers$", 7: "<b>sneaker", 8: "sac à main"}.items():
        (root / name).mkdir(parents=True)
        for n, i in enumerate(np.flatnonzero(np.array(data.labels) == label)[:20]):
            Image.fromarray(data.sources[i]).resize((28 + n, 28)).save(root / name / f"{n}.png")
    return root
