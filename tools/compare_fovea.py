"""Score the shipped fovea and its control on Imagenette, and write saccade_nb/data/fovea.json."""

import argparse
import json
from pathlib import Path

import torch

from saccade_nb import evaluate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="imagenette", help="a copy's folder (download it)")
    parser.add_argument("control", help="the run of the recipe mambaeye_micro_imagenette_control")
    arguments, results = parser.parse_args(), {"seed": 0, "torch": torch.__version__}
    readings = {
        "mambaeye": (arguments.control, {"steps": 256}),
        "fovea": ("fovea_micro.imagenette", {"steps": 256}),
        "fovea_stopping": ("fovea_micro.imagenette", {"stop_at": 0.9}),
    }
    for name, (model, options) in readings.items():
        report = evaluate(model, arguments.data, **options)
        print(f"{name}: {report}")
        results[name] = {
            "options": options,
            "images": report.images,
            "top1": round(report.top1, 4),
            "glimpses": round(report.glimpses, 1),
            "by_step": [round(top1, 4) for top1 in report.by_step.tolist()],
        }
    Path("saccade_nb/data/fovea.json").write_text(json.dumps(results) + "\n")


if __name__ == "__main__":
    main()
