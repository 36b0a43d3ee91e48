"""Train on 490 flower photos in five ways, and write saccade_nb/data/fine_tuning.json."""

import argparse
import json
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from saccade_nb import evaluate, load_dataset, train
from saccade_nb.bench.timing import machine
from saccade_nb.training._timm_teachers import knowing_classes
from saccade_nb.training.teachers import load_teacher

FILE = Path(__file__).parents[1] / "saccade_nb" / "data" / "fine_tuning.json"
TEACHER = "resnet18.a1_in1k"
WAYS = {
    "from scratch": ("fine_tune_micro", {"init": "", "model_args": {"dim": 24}}),
    "fine_tune_micro": ("fine_tune_micro", {}),
    "a probe on ResNet-18": None,
    "fine_tune": ("fine_tune", {}),
    "fine_tune epochs=3": ("fine_tune", {"epochs": 3, "validate_every": 3}),
}


def link(photos: Path, folder: Path, tuning: bool) -> None:
    """Training takes 98 of each class. Tuning scores 200 others of each, and not `val`."""
    data, rng = load_dataset(photos, "train"), np.random.default_rng(0)
    for label, name in enumerate(data.class_ids):
        members = rng.permutation(np.flatnonzero(np.array(data.labels) == label))
        files = [data.sources[i] for i in members]
        scored = files[98:298] if tuning else sorted((photos / "val" / name).iterdir())
        for split, chosen in {"train": files[:98], "val": scored}.items():
            (folder / split / name).mkdir(parents=True)
            for file in chosen:
                (folder / split / name / file.name).symlink_to(file.resolve())


def score(way: str, folder: Path, settings: dict) -> float:
    if WAYS[way] is None:
        teacher = knowing_classes(load_teacher(TEACHER), load_dataset(folder), torch.device("cpu"))
        return evaluate(teacher, folder).top1
    recipe, changes = WAYS[way]
    run = train(recipe, folder, progress=False, **changes | settings)
    return run.metrics[-1]["top1"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with train/ and val/")
    parser.add_argument("--way", choices=WAYS, nargs="+", default=list(WAYS))
    parser.add_argument("--tune", type=json.loads, help="try these recipe keys, and write nothing")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        link(options.photos, Path(folder), options.tune is not None)
        for way in options.way:
            start = time.monotonic()
            row = {"top1": round(score(way, Path(folder), options.tune or {}), 4)}
            row |= {"seconds": round(time.monotonic() - start), "threads": torch.get_num_threads()}
            row["cpu"] = machine()["cpu"]
            print(way, row, flush=True)
            if options.tune is None:
                rows = json.loads(FILE.read_text())["results"] if FILE.exists() else {}
                rows = {name: (rows | {way: row})[name] for name in WAYS if name in (*rows, way)}
                stored = {"seed": 0, "machine": machine(), "results": rows}
                FILE.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    main()
