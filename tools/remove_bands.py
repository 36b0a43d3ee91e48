"""How much a trained pyramid's logits and accuracy change when its coarse bands are removed."""

import argparse

import torch

from saccade_nb import create_transform, load_dataset, load_model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", help="its test split is read")
    options = parser.parse_args()
    model, single = load_model(options.model), load_model(options.model, bands=1)
    data, prepare = load_dataset(options.data, "test"), create_transform(model)
    numbers = torch.tensor(data.match(model.class_ids, model.class_names))
    images, labels = torch.stack([prepare(image) for image, _ in data]), numbers[data.labels]
    with torch.no_grad():
        logits, others = (torch.cat([*map(m, images.split(64))]) for m in (model, single))
    right, still = (each.argmax(1) == labels for each in (logits, others))
    print(f"{len(labels):,} images: {right.float().mean():.2%} right")
    print(f"without the coarse bands: {still.float().mean():.2%}")
    print(f"{(right & ~still).sum()} images are lost and {(still & ~right).sum()} gained")
    print(f"the logits move by {(logits - others).norm() / logits.norm():.1%} of their norm")


if __name__ == "__main__":
    main()
