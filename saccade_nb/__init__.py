"""A course and a library for vision Mamba. Names are imported on first use, so start-up is quick."""

__version__ = "0.1.0"

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from .datasets import load_dataset
    from .cost import count_macs
    from .eye import glimpse, scan_path
    from .images import load_image, sample_picture
    from .inference import predict
    from .tasks import Prediction
    from .training import Recipe, Report, Run, evaluate, train
    from .zoo.loading import list_models, load_model
    from .zoo.registry import create_model
    from .zoo.saving import save_model

__all__ = [
    "load_image", "sample_picture", "load_dataset", "scan_path", "glimpse",
    "create_model", "load_model", "save_model", "list_models", "predict", "Prediction",
    "count_macs", "Recipe", "train", "Run", "evaluate", "Report",
]

_HOMES = {
    "cost": ["count_macs"],
    "datasets": ["load_dataset"],
    "eye": ["glimpse", "scan_path"],
    "images": ["load_image", "sample_picture"],
    "inference": ["predict"],
    "tasks": ["Prediction"],
    "training": ["Recipe", "Report", "Run", "evaluate", "train"],
    "zoo.loading": ["list_models", "load_model"],
    "zoo.registry": ["create_model"],
    "zoo.saving": ["save_model"],
}


def __getattr__(name: str) -> object:
    if name in ("ssm", "eye", "frequency", "training", "explore"):
        return _import_module(f".{name}", __name__)
    for module, names in _HOMES.items():
        if name in names:
            return getattr(_import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
