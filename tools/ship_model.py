"""Copy a finished run into the package, with its weights rounded to float16 to halve the file."""

import argparse
import shutil
from pathlib import Path

from saccade_nb import load_model, save_model
from saccade_nb.inputs.images import DATA

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("name", help="such as saccade_micro.flowers")
    options = parser.parse_args()
    folder = save_model(load_model(options.run).half(), DATA / "models" / options.name)
    shutil.copy(options.run / "metrics.jsonl", folder)
