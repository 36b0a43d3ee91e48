"""Copy a finished run into the package, with its weights rounded to float16 to halve the file."""

import argparse
import shutil
from pathlib import Path

from safetensors.torch import load_file, save

from saccade_nb import load_model, save_model
from saccade_nb.inputs.images import DATA
from saccade_nb.zoo.loading import LOOKS_MODEL, PHOTO_MODEL, shared_weights

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("name", help="such as saccade_micro.flowers")
    options = parser.parse_args()
    folder = save_model(load_model(options.run).half(), DATA / "models" / options.name)
    if options.name == LOOKS_MODEL:  # it keeps only the weights that differ from the large file's
        large = shared_weights(load_file(DATA / "models" / PHOTO_MODEL / "model.safetensors"))
        weights = load_file(file := folder / "model.safetensors")
        own = {k: w.clone() for k, w in weights.items() if not (k in large and w.equal(large[k]))}
        file.write_bytes(save(own))
    for metrics in options.run.glob("metrics.jsonl"):  # a conversion has one for each stage instead
        shutil.copy(metrics, folder)
