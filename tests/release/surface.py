"""What a user can see of the package. This runs on the release and on today's code alike."""

import argparse
import hashlib
import inspect
import shlex

import torch

import saccade_nb as nb
from saccade_nb import cli

SMALL_EYE = {"model_args": {"dim": 16, "depth": 1}, "task": {"size": 20, "steps": 8}}
SMALL_PLAIN = {"model_args": {"dim": 32, "depth": 2, "img_size": 16}}
SMALL_PYRAMID = {
    "model_args": {"dim": 16, "depths": [1, 1, 1, 1], "img_size": 16, "coarse_stages": 2}
}
VARIED = {"task.jitter": 0.3, "task.erase": 0.5, "model_args.drop_path_rate": 0.2}
TRAININGS = {
    "mambaeye_micro": SMALL_EYE | {"optimizer": "muon", "ema": 0.9, "accumulate": 2},
    "fovea_micro": SMALL_EYE | {"holdout": 0.5},
    "globalmamba_plain_micro": SMALL_PLAIN | VARIED | {"task.mixup": 0.8, "task.cutmix": 1.0},
    "globalmamba_micro": SMALL_PYRAMID | VARIED,
    "causal_plain_micro": SMALL_PLAIN | {"distill": 0.5, "teacher": "mambaeye_micro.fashion"},
    "causal_pyramid_micro": SMALL_PYRAMID | {"optimizer": "muon"},
}
PREDICTIONS = [
    ("mambaeye_micro.fashion", "bag", {}),
    ("mambaeye_micro.imagenette", "cat", {"path": "hilbert", "steps": 600}),
    ("mambaeye_micro.imagenette", "coffee", {"stop_at": 0.3, "seed": 3}),
    ("fovea_micro.imagenette", "coffee", {"steps": 300}),
    ("fovea_micro.imagenette", "cat", {"stop_at": 0.5}),
    ("globalmamba_micro.imagenette", "cat", {}),
    ("globalmamba_micro.imagenette", "coffee", {"size": 75, "crop": 0}),
]
TINY_PYRAMID = {"dim": 4, "depths": [1, 1, 1, 1]}
TINY_SACCADE = {
    "dim": 16,
    "depth": 1,
    "width": 4,
    "img_size": 64,
    "patch_size": 16,
    "windows": [32],
}
# Runs that a release left half done. Their data is in the folder `data`.
RUNS = {
    "pyramid": {
        "model": "globalmamba_micro",
        "data": "photos",
        "model_args": TINY_PYRAMID | {"img_size": 16},
    },
    "segmenter": {
        "model": "upernet_globalmamba_micro",
        "data": "regions",
        "model_args": TINY_PYRAMID | {"width": 4},
        "task": {"size": 32, "window": 32},
    },
    "fovea": {"model": "fovea_micro", "data": "photos", "holdout": 0.25, "ema": 0.5} | SMALL_EYE,
    "saccade": {
        "model": "saccade_micro",
        "data": "photos",
        "optimizer": "muon",
        "model_args": TINY_SACCADE,
        "task": {"steps": 3, "train_steps": 3},
    },
}
TRAIN_COMMAND = shlex.split(
    "train mambaeye_micro updates=6 batch_size=8 ema=0.5 optimizer=muon model_args.dim=16 "
    "model_args.depth=1 model_args.patch_size=4 task.size=12 task.steps=4 task.train_steps=4"
)


def imported(name):
    """What `from module import thing` gives, for `"module:thing"`."""
    module, _, thing = name.partition(":")
    return getattr(__import__(module, fromlist=[thing]), thing)


def parameters(function):
    """Each parameter as a call sees it: `name`, `name=default`, `*name`, or `*, name=default`."""
    found = []
    for each in inspect.signature(function).parameters.values():
        default = each.default
        if not isinstance(default, int | float | str | tuple | None) and default is not each.empty:
            default = ...
        text = str(each.replace(annotation=each.empty, default=default))
        found.append(f"*, {text}" if each.kind == each.KEYWORD_ONLY else text)
    return found


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("saccade_nb")


def describe(thing):
    """The parameters of a function or class, and of the class's own public members."""
    inner = getattr(thing, "func", thing)
    if not (is_ours(inner) and (inspect.isclass(inner) or inspect.isfunction(inner))):
        return {}
    if inspect.isclass(thing) and issubclass(thing, Exception):
        return {}
    found = {"": parameters(thing)}
    for base in reversed(getattr(thing, "__mro__", [])):
        for name in vars(base) if is_ours(base) else []:
            if not name.startswith("_"):
                member = getattr(thing, name)
                found[name] = parameters(member) if inspect.isfunction(member) else None
    return found


def commands():
    """Each command's arguments and flags, with their defaults."""
    parser = cli.make_parser()
    (chooser,) = [a for a in parser._actions if isinstance(a, argparse._SubParsersAction)]
    return {
        name: {
            (action.option_strings or [action.dest])[-1]: repr((action.nargs, action.default))
            for action in command._actions
        }
        for name, command in chooser.choices.items()
    }


def architecture(name, **arguments):
    """Its arguments, its task's settings, and a digest of its weights' names and shapes."""
    with torch.device("cpu" if name.endswith("_micro") else "meta"):
        model = nb.create_model(name, **arguments)
    shapes = sorted((key, *weight.shape) for key, weight in model.state_dict().items())
    return {
        "arguments": model.config.arguments(),
        "task": vars(model.task),
        "weights": hashlib.sha256(repr(shapes).encode()).hexdigest()[:16],
    }


def attributes(name):
    """Those of a model, beyond a module's own."""
    model = nb.create_model(name)
    return {each for each in dir(model) if each[0] != "_"} - set(dir(torch.nn.Module()))


def predicted(model, picture, options):
    result = nb.predict(model, nb.sample_picture(picture), **options)
    boxes = vars(result).get("boxes", torch.zeros(1, 4))
    return [*result.probs.tolist(), len(boxes), *(boxes.mean(0) / 100).tolist()]


def trained(name):
    """The losses of a short run, and then what its model makes of an image."""
    data = nb.load_dataset().subset(range(120))
    run = nb.train(name, data, progress=False, updates=4, batch_size=8, **TRAININGS[name])
    return [*run.losses, *nb.predict(run.model, nb.sample_picture("bag")).probs.tolist()]
