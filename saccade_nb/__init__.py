"""A course and a library for vision Mamba. Names are imported on first use, so start-up is quick."""

__version__ = "0.2.0"

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from .bench.cost import count_macs
    from .eye import GlimpseTask, Reader, glimpse, register_path, scan_path
    from .inference import Predictions, create_transform, embed, predict, predict_many
    from .inputs.datasets import load_dataset, scenes
    from .inputs.images import load_image, sample_picture
    from .inspection import DataDescription, inspect_data
    from .tasks.classification import ClassifierTask, Prediction
    from .tasks.model import Model
    from .tasks.results import Mistakes, Scores
    from .tasks.task import Task
    from .tasks.video import VideoPrediction
    from .tasks.whole_image import ImageTask
    from .training import Recipe, Report, Run, Sweep, evaluate, sweep, train
    from .vit.converting import convert_vit
    from .zoo.hub import push_to_hub
    from .zoo.loading import list_models, load_model
    from .zoo.onnx import export_onnx
    from .zoo.registry import create_model, register_mixer, register_model
    from .zoo.saving import save_model
    from .zoo.timm import register_with_timm

__all__ = [
    "load_image", "sample_picture", "load_dataset", "scan_path", "glimpse",
    "create_model", "load_model", "save_model", "list_models", "predict", "Prediction",
    "count_macs", "Recipe", "train", "Run", "evaluate", "Report", "sweep", "Sweep",
    "register_model", "Model", "Task", "ClassifierTask", "ImageTask", "GlimpseTask", "Scores",
    "Reader", "register_path", "inspect_data", "DataDescription",
    "create_transform", "register_with_timm", "push_to_hub", "Mistakes",
    "predict_many", "Predictions", "embed", "export_onnx", "convert_vit", "register_mixer",
    "scenes", "VideoPrediction",
]

_HOMES = {
    "bench.cost": ["count_macs"],
    "eye": ["GlimpseTask", "Reader", "glimpse", "register_path", "scan_path"],
    "inference": ["Predictions", "create_transform", "embed", "predict", "predict_many"],
    "inputs.datasets": ["load_dataset", "scenes"],
    "inspection": ["DataDescription", "inspect_data"],
    "inputs.images": ["load_image", "sample_picture"],
    "tasks.classification": ["ClassifierTask", "Prediction"],
    "tasks.model": ["Model"],
    "tasks.results": ["Mistakes", "Scores"],
    "tasks.task": ["Task"],
    "tasks.video": ["VideoPrediction"],
    "tasks.whole_image": ["ImageTask"],
    "training": ["Recipe", "Report", "Run", "Sweep", "evaluate", "sweep", "train"],
    "vit.converting": ["convert_vit"],
    "zoo.hub": ["push_to_hub"],
    "zoo.loading": ["list_models", "load_model"],
    "zoo.onnx": ["export_onnx"],
    "zoo.registry": ["create_model", "register_mixer", "register_model"],
    "zoo.saving": ["save_model"],
    "zoo.timm": ["register_with_timm"],
}
_PACKAGES = [
    "ssm", "eye", "frequency", "training", "fovea", "dense", "vit", "experiments", "explore",
]


def __getattr__(name: str) -> object:
    if name in _PACKAGES:
        return _import_module(f".{name}", __name__)
    for module, names in _HOMES.items():
        if name in names:
            return getattr(_import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
