"""A course and a library for vision Mamba. Names are imported on first use, so start-up is quick."""

__version__ = "0.1.0"

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from .classifying import ClassifierTask, Prediction
    from .cost import count_macs
    from .datasets import load_dataset
    from .eye import GlimpseTask, glimpse, scan_path
    from .frequency import ImageTask
    from .images import load_image, sample_picture
    from .inference import predict
    from .results import Scores
    from .tasks import Model, Task
    from .training import Recipe, Report, Run, Sweep, evaluate, sweep, train
    from .zoo.loading import list_models, load_model
    from .zoo.registry import create_model, register_model
    from .zoo.saving import save_model

__all__ = [
    "load_image", "sample_picture", "load_dataset", "scan_path", "glimpse",
    "create_model", "load_model", "save_model", "list_models", "predict", "Prediction",
    "count_macs", "Recipe", "train", "Run", "evaluate", "Report", "sweep", "Sweep",
    "register_model", "Model", "Task", "ClassifierTask", "ImageTask", "GlimpseTask", "Scores",
]

_HOMES = {
    "classifying": ["ClassifierTask", "Prediction"],
    "cost": ["count_macs"],
    "datasets": ["load_dataset"],
    "eye": ["GlimpseTask", "glimpse", "scan_path"],
    "frequency": ["ImageTask"],
    "images": ["load_image", "sample_picture"],
    "inference": ["predict"],
    "results": ["Scores"],
    "tasks": ["Model", "Task"],
    "training": ["Recipe", "Report", "Run", "Sweep", "evaluate", "sweep", "train"],
    "zoo.loading": ["list_models", "load_model"],
    "zoo.registry": ["create_model", "register_model"],
    "zoo.saving": ["save_model"],
}


def __getattr__(name: str) -> object:
    if name in ("ssm", "eye", "frequency", "training", "fovea", "dense", "experiments", "explore"):
        return _import_module(f".{name}", __name__)
    for module, names in _HOMES.items():
        if name in names:
            return getattr(_import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
