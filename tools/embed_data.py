"""Rebuild the embedded Fashion-MNIST subset: the first images of each class, in their order."""

from pathlib import Path

import numpy as np

from saccade_nb.inputs.datasets import load_dataset

arrays = {}
for split, per_class in [("train", 600), ("test", 100)]:
    full = load_dataset("fashion_mnist", split)
    labels = np.array(full.labels)
    keep = np.sort(np.concatenate([np.flatnonzero(labels == k)[:per_class] for k in range(10)]))
    arrays[f"{split}_images"] = np.stack([full.sources[i] for i in keep])
    arrays[f"{split}_labels"] = labels[keep].astype(np.uint8)
np.savez_compressed(Path("saccade_nb/data/fashion_mini.npz"), **arrays)
