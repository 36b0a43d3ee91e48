"""Fit saccade_tiny.imagenet's temperatures to true labels, and write them into its file.

Training fits them to the teacher's probabilities, and the teacher is less sure than it should be.
"""

import argparse
from pathlib import Path

import torch
from measure_converted import labelled
from measure_looks import BATCH, MODEL, read
from safetensors.torch import load, save

from saccade_nb import scenes
from saccade_nb.fovea.calibration import fit_temperatures
from saccade_nb.inputs.images import DATA

FILE = DATA / "models" / "saccade_tiny.imagenet" / "model.safetensors"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder for each of some of its classes")
    parser.add_argument("--every", type=int, default=10, help="take one photo in this many")
    options = parser.parse_args()
    data, labels = labelled(options.photos, options.every)
    batches = torch.arange(len(data)).split(BATCH)
    MODEL.temperatures.fill_(1)
    with torch.no_grad():
        logits = [
            read([source[i][0] for i in batch.tolist()])
            for source in [data, scenes(data)]
            for batch in batches
        ]
    temperatures = fit_temperatures(torch.cat(logits), labels.repeat(2))
    print(f"From {len(data)} photos, and a scene of each: {temperatures}")
    FILE.write_bytes(save(load(FILE.read_bytes()) | {"temperatures": temperatures.half()}))
