"""Score the shipped fovea and MambaEye on Imagenette, and write saccade_nb/data/fovea.json."""

import argparse
import json
from pathlib import Path

import torch

from saccade_nb import evaluate

READINGS = {
    "mambaeye": ("mambaeye_micro.imagenette", {"steps": 256}),
    "fovea": ("fovea_micro.imagenette", {"steps": 256}),
    "fovea_stopping": ("fovea_micro.imagenette", {"stop_at": 0.9}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="imagenette", help="a copy's folder (download it)")
    data, results = parser.parse_args().data, {"seed": 0, "torch": torch.__version__}
    for name, (model, options) in READINGS.items():
        report = evaluate(model, data, **options)
        print(f"{name}: {report}")
        results[name] = {
            "model": model,
            "options": options,
            "images": report.images,
            "top1": round(report.top1, 4),
            "glimpses": round(report.glimpses, 1),
            "by_step": [round(top1, 4) for top1 in report.by_step.tolist()],
        }
    Path("saccade_nb/data/fovea.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
