"""Score ways of choosing a saccade model's looks, and write them to saccade_nb/data/looks.json.

The fixed looks are the best single path on the images that training held out, found greedily.
The oracle tries every place, and takes the one that makes the true label most probable.
"""

import argparse
import json
from functools import partial
from pathlib import Path

import torch

from saccade_nb import count_macs, evaluate, load_dataset, load_model, register_model
from saccade_nb.experiments.yardstick import yardstick
from saccade_nb.eye.reading import Stream, read
from saccade_nb.fovea.rollout import looks_at, next_scores, rows, unseen_first
from saccade_nb.fovea.windows import Retina
from saccade_nb.inputs.datasets import hold_out
from saccade_nb.training.batches import Examples, batches

FILE, LOOKS = Path("saccade_nb/data/looks.json"), 8


def after(model, retina, stream, choices, which=None):
    """The stream after one more look, at `choices` (n,) of the views `which`, or of them all."""
    which = torch.arange(len(choices)) if which is None else which
    return stream.feed(looks_at(model, retina, which, choices[:, None], stream.last))


def after_the_glance(model, data, size):
    """For each batch: its retina, its stream and its labels."""
    for batch in batches(Examples(model, model.task, data), size):
        retina, labels = Retina(batch["images"], model.patch_size, model.sides), batch["labels"]
        yield retina, after(model, retina, Stream(model.step), torch.full_like(labels, -1)), labels


def rewards(model, retina, stream, labels):
    """The label's log-probability (images, places) after each possible next look."""
    count, places = len(labels), len(model.places)
    each, everywhere = torch.cartesian_prod(torch.arange(count), torch.arange(places)).T
    logits = after(model, retina, rows(stream, each), everywhere, each).logits
    log_probs = logits.view(count, places, -1).log_softmax(-1)
    return unseen_first(log_probs[torch.arange(count), :, labels], stream.last.visits)


def best_fixed_path(model, data):
    pieces, path = list(after_the_glance(model, data, 8)), []
    for _ in range(LOOKS - 1):
        path.append(sum(rewards(model, *piece).sum(0) for piece in pieces).argmax())
        pieces = [(r, after(model, r, s, path[-1].expand(len(y))), y) for r, s, y in pieces]
    return torch.stack(path)


def follow(model, data, rule, size=128):
    """Whether each answer is right, (images, looks), if `rule(retina, stream, labels)` aims."""
    right = []
    for retina, first, labels in after_the_glance(model, data, size):

        def route(stream, _, retina=retina, labels=labels):
            choices = rule(retina, stream, labels)[:, None]
            return looks_at(model, retina, torch.arange(len(labels)), choices, stream.last)

        logits = [stream.logits for stream in [first, *read(first, route, LOOKS, 1)]]
        right.append(torch.cat(logits, 1).argmax(-1) == labels[:, None])
    return torch.cat(right)


def oracle(model, data):
    return follow(model, data, lambda *seen: rewards(model, *seen).argmax(1), size=8)


def brightest(model, retina, stream, labels):
    """A rule with no learning: the unseen place that is brightest in the glance."""
    side, size, which = model.patch_size, model.img_size, torch.arange(len(labels))
    glance = looks_at(model, retina, which, torch.full((len(labels), 1), -1)).patches
    blurred = torch.nn.functional.interpolate(glance.view(-1, 3, side, side), size).mean(1)
    sums = torch.nn.functional.pad(blurred.cumsum(1).cumsum(2), (1, 0, 1, 0))
    top, left, wide = model.places.T
    low, far = top + wide, left + wide
    means = (
        sums[:, low, far] - sums[:, top, far] - sums[:, low, left] + sums[:, top, left]
    ) / wide**2
    return unseen_first(means, stream.last.visits).argmax(1)


def summary(right, learned):
    """Accuracy by look, and the 95% margin of its paired difference from the learned looks."""
    margin = 1.96 * (right.float() - learned.float()).std(0) / len(right) ** 0.5
    return {"top1": rounded(right.float().mean(0)), "margin": rounded(margin)}


def rounded(numbers):
    return [round(number, 4) for number in numbers.tolist()]


def rival(folder, data):
    other = load_model(folder)
    report = evaluate(other, data, progress=False)
    found = {"parameters": sum(weight.numel() for weight in other.parameters())}
    if other.architecture == "saccade_micro":
        return found | {"top1": rounded(report.by_step)}
    macs = count_macs(other, torch.zeros(1, 3, other.task.size, other.task.size)).total
    return found | {"top1": round(report.top1, 4), "size": other.task.size, "macs": macs}


@torch.no_grad()
def compare(model, data, holdout):
    test, noise = load_dataset(data, "test"), torch.Generator().manual_seed(0)

    def at_random(retina, stream, labels):
        visits = stream.last.visits
        return unseen_first(torch.rand(visits.shape, generator=noise), visits).argmax(1)

    rules = {"learned": lambda _, s, y: next_scores(model, s).argmax(1), "random": at_random}
    if holdout:
        path = best_fixed_path(model, hold_out(load_dataset(data, "train"), holdout)[1])
        rules["fixed"] = lambda _, s, y: path[s.steps - 1].expand(len(y))
    else:
        rules["brightest"] = partial(brightest, model)
    right = {name: follow(model, test, rule) for name, rule in rules.items()}
    right |= {"oracle": oracle(model, test)} if holdout else {}
    stopping = evaluate(model, test, stop_at=0.9, progress=False)
    look = torch.zeros(1, 1, 3 * model.patch_size**2), torch.zeros(1, 1, model.move_dim)
    policy = model.policy_head.weight.numel() + model.basis.numel()
    return {
        "images": len(test),
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "macs": count_macs(model, *look).total + policy,
        "looks": {name: summary(each, right["learned"]) for name, each in right.items()},
        "stopping": {"top1": round(stopping.top1, 4), "looks": round(stopping.glimpses, 2)},
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["clutter", "imagenette", "flowers"])
    parser.add_argument("data")
    parser.add_argument("--holdout", type=float, default=0, help="as in a photo model's recipe")
    parser.add_argument("--rival", help="the run of the random twin, or of the CNN")
    options = parser.parse_args()
    register_model(yardstick)
    found = compare(load_model(f"saccade_micro.{options.name}"), options.data, options.holdout)
    found |= {"rival": rival(options.rival, options.data)} if options.rival else {}
    results = json.loads(FILE.read_text()) if FILE.exists() else {}
    FILE.write_text(json.dumps(results | {options.name: found}) + "\n")
    print(found)


if __name__ == "__main__":
    main()
