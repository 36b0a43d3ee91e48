"""Measure vitmamba_tiny.imagenet beside its teacher, and write saccade_nb/data/converted.json.

Each part that is named replaces its own results. `speed` needs an idle machine, and no photos.
"""

import argparse
import json
from functools import cache
from pathlib import Path

import timm
import torch
from torch.utils.data import DataLoader

from saccade_nb import count_macs, create_transform, load_dataset, load_model
from saccade_nb.bench.timing import forward, machine, peak_megabytes, race
from saccade_nb.training._probe import fit_probe
from saccade_nb.vit.model import with_attention
from saccade_nb.vit.sources import photos_in

FILE = Path(__file__).parents[1] / "saccade_nb" / "data" / "converted.json"
TEACHER = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
SIZES = [112, 160, 224, 320, 448, 640, 1024]


@cache
def network(name):
    if name == "teacher":
        return timm.create_model(TEACHER, pretrained=True, dynamic_img_size=True).eval()
    return load_model("vitmamba_tiny.imagenet")


def answers(read, data, size=224, model=None, **settings):
    """What `read` gives for every photo. Both networks get the very same pixels."""
    transform = create_transform(model or network("ours"), size=size, **settings)
    count = max(448**2 // size**2, 1)
    batches = DataLoader(data.sources, count, collate_fn=lambda some: [*map(transform, some)])
    return torch.cat([read(torch.stack(images)) for images in batches])


def labelled(folder, every=1):
    data, model = load_dataset(folder), network("ours")
    data = data.subset(range(0, len(data), every))
    return data, torch.tensor(data.match(model.class_ids, model.class_names))[data.labels]


def share(hits):
    return round(float(hits.double().mean()), 4)


def top1(name, data, labels, size):
    return share(answers(network(name), data, size).argmax(1) == labels)


def calibration_error(logits, labels):
    """The mean gap between confidence and accuracy, in ten bins of equal size."""
    confidence, guesses = logits.softmax(1).max(1)
    gaps = (confidence - (guesses == labels).float())[confidence.argsort()]
    return round(sum(abs(float(part.sum())) for part in gaps.chunk(10)) / len(gaps), 4)


def accuracy(options, **settings):
    data, labels = labelled(options.photos / "val")
    logits = {name: answers(network(name), data, **settings) for name in ["teacher", "ours"]}
    best = {name: each.topk(5).indices for name, each in logits.items()}
    hits = {name: each == labels[:, None] for name, each in best.items()}
    gaps = hits["ours"][:, 0].double() - hits["teacher"][:, 0].double()
    rows = {name: {"top1": share(h[:, 0]), "top5": share(h.any(1))} for name, h in hits.items()}
    margin = round(1.96 * float(gaps.std()) / len(gaps) ** 0.5, 4)
    same = share(best["ours"][:, 0] == best["teacher"][:, 0])
    return rows | {"photos": len(data), "margin_of_gap": margin, "same_class": same}


def by_size(name, options):
    data, labels = labelled(options.photos / "val", every=10)
    return {"photos": len(data), "top1": {size: top1(name, data, labels, size) for size in SIZES}}


def bands(options):
    model, (data, labels) = network("ours"), labelled(options.photos / "val")

    def logits_of(photos, carry=True):
        def read(images):
            return torch.stack([model.head(x) for x in model.read_bands(images, carry)], 1)

        return answers(read, photos) / model.temperatures[:, None]

    def macs(read, size=224):
        return count_macs(read, torch.zeros(1, 3, size, size)).total

    plain = macs(model)
    coarse = macs(lambda x: model.head(next(model.read_bands(x)))) / plain
    both = macs(lambda x: [*map(model.head, model.read_bands(x))]) / plain
    logits, afresh = logits_of(data), logits_of(data, carry=False)
    right, confidence = logits.argmax(2) == labels[:, None], logits[:, 0].softmax(1).amax(1)

    def stopping(stop_at):
        early = confidence >= stop_at
        work = round(both - share(early) * (both - coarse), 4)
        return {"stop_at": stop_at, "work": work, "top1": share(torch.where(early, *right.T))}

    held_out = logits_of(photos_in(options.photos / "unlabelled")[1])[:, 0].softmax(1).amax(1)
    chosen = round(float(held_out.quantile((0.75 - coarse) / (both - coarse))), 2)
    shrunken = [
        {"size": size, "work": round(macs(model, size) / plain, 4)}
        | {"top1": top1("ours", data, labels, size)}
        for size in [128, 160, 192]
    ]
    return {
        "plain_macs": plain,
        "sizes": [side for side, _ in model.band_sizes(224, 224)],
        "top1": [share(each) for each in right.T],
        "top1_with_nothing_carried": share(afresh[:, 1].argmax(1) == labels),
        "calibration_error": [calibration_error(each, labels) for each in logits.unbind(1)],
        "uncalibrated_error": [
            calibration_error(each * t, labels)
            for each, t in zip(logits.unbind(1), model.temperatures)
        ],
        "chosen": stopping(chosen),
        "stopping": [stopping(tenths / 10) for tenths in range(11)],
        "shrunken": shrunken,
    }


def speed(options):
    rows = []
    for size in [224, 448, 1024, 2048]:
        images = torch.randn(1, 3, size, size, generator=torch.Generator().manual_seed(0))
        works = {name: forward(network(name), images) for name in ["teacher", "ours"]}
        seconds = {name: round(t, 4) for name, t in zip(works, race([*works.values()], 5))}
        rows.append({"size": size} | seconds)
    return {"machine": machine(), "seconds": rows}


def memory(options):
    works = {s: forward(network("ours"), torch.zeros(1, 3, s, s)) for s in [512, 1024, 2048, 4096]}
    return {size: round(peak_megabytes(work), 1) for size, work in works.items()}


def backbone(options):
    """Probes on another conversion and on its teacher: fitted to 100 flowers, scored on 400."""
    model, splits = load_model(options.backbone), ["test", "train"]
    few, many = (load_dataset("flowers_mini", split) for split in splits)
    readers = {"teacher": lambda x: model.pooled([*with_attention(model, x)][-1].tokens)}
    readers["ours"] = lambda x: model.forward_head(model.forward_features(x), pre_logits=True)
    results = {}
    for name, read in readers.items():
        probe = fit_probe(answers(read, few, model=model), torch.tensor(few.labels), 5)
        guesses = probe(answers(read, many, model=model)).argmax(1)
        results[name] = share(guesses == torch.tensor(many.labels))
    last = json.loads((options.backbone / "whole" / "metrics.jsonl").read_text().splitlines()[-1])
    return results | {"held_out_cosine": round(last["cosine"], 3)}


PARTS = {
    "accuracy": accuracy,
    "uncropped": lambda options: accuracy(options, crop=1.0),
    "our_sizes": lambda options: by_size("ours", options),
    "teacher_sizes": lambda options: by_size("teacher", options),
    "bands": bands,
    "speed": speed,
    "memory": memory,
    "backbone": backbone,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with val/ and unlabelled/")
    parser.add_argument("--parts", choices=PARTS, nargs="+", default=list(PARTS)[:-1])
    parser.add_argument("--backbone", type=Path, help="the folder of the converted DINOv2-S")
    options = parser.parse_args()
    for part in options.parts:
        with torch.no_grad():
            results = {part: PARTS[part](options)}
        print(results, flush=True)
        stored = json.loads(FILE.read_text()) if FILE.exists() else {}
        FILE.write_text(json.dumps(stored | results, indent=1) + "\n")
