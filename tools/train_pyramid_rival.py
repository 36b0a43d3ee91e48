"""Train a CNN of the size of globalmamba_micro.imagenette, by that model's two recipes."""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

from saccade_nb import Recipe, register_model, train
from saccade_nb.experiments.yardstick import yardstick


def rival(num_classes):
    """It has the pyramid's grids. Channels last is only for speed."""
    model = yardstick(num_classes, width=27, pool=True)
    model.register_forward_pre_hook(lambda _, x: x[0].contiguous(memory_format=torch.channels_last))
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out, init = parser.parse_args().out, ""
    register_model(rival)
    for name in ["globalmamba_micro_imagenette_64", "globalmamba_micro_imagenette"]:
        recipe = replace(Recipe.load(name), model="rival", model_args={}, init=init)
        init = str(out / name)
        print(train(recipe, out=init, validate_every=recipe.epochs))


if __name__ == "__main__":
    main()
