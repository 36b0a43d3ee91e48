"""Train saccade_tiny.imagenet from the shipped converted model. The result is in RUN/sharper."""

import argparse
from pathlib import Path

from saccade_nb.vit.looks_training import train_looks

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of photos, which need no labels")
    parser.add_argument("run", type=Path)
    options = parser.parse_args()
    train_looks("vitmamba_tiny.imagenet", options.photos, options.run)
