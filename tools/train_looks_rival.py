"""Train the CNN that stands beside the saccade photo models: of like size, for as many epochs."""

import argparse

from saccade_nb import Recipe, register_model, train
from saccade_nb.experiments.yardstick import yardstick


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("out")
    parser.add_argument("--init", help="for the flowers: the run of this CNN on Imagenette")
    options = parser.parse_args()
    register_model(yardstick)
    recipe = Recipe(
        model="yardstick", holdout=0.05, cache=160, epochs=53, batch_size=64, optimizer="muon",
        lr=4e-3, schedule="linear", weight_decay=0.1, validate_every=8, model_args={"width": 22},
        task={"size": 48, "min_area": 0.4, "rand_augment": 4},
    )  # fmt: skip
    if options.init:
        recipe = recipe.replace(init=options.init, holdout=0.1, epochs=24, batch_size=48, lr=2e-3)
    print(train(recipe, options.data, options.out))


if __name__ == "__main__":
    main()
