"""Train a CNN of the size of globalmamba_micro.imagenette, by that model's two recipes."""

import argparse
from dataclasses import replace
from pathlib import Path

from saccade_nb import Recipe, register_model, train
from saccade_nb.experiments.yardstick import yardstick


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    out, init = parser.parse_args().out, ""
    register_model(yardstick)
    for stage, name in enumerate(
        ["globalmamba_micro_imagenette_64", "globalmamba_micro_imagenette"]
    ):
        recipe = replace(Recipe.load(name), model="yardstick", model_args={"width": 27}, init=init)
        init = str(out / f"stage_{stage + 1}")
        print(train(recipe, out=init, precision="bf16", validate_every=recipe.epochs))


if __name__ == "__main__":
    main()
