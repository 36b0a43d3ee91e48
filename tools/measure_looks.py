"""Measure saccade_tiny.imagenet, and write saccade_nb/data/real_looks.json.

Each part that is named replaces its own results. `files` needs an idle machine, 2 GB of disk and no
photos.
"""

import argparse
import json
import multiprocessing
import tempfile
from functools import partial
from pathlib import Path

import av
import psutil
import pyvips
import torch
import torch.nn.functional as F
from filelock import FileLock
from measure_converted import calibration_error, labelled, network, share
from torch import nn

from saccade_nb import Reader, count_macs, load_model, predict, sample_picture, scenes
from saccade_nb.bench.timing import machine, race
from saccade_nb.inputs.regions import Regions
from saccade_nb.tasks.scoring import stopping
from saccade_nb.tasks.task import _collate
from saccade_nb.vit.finder import Belief, iou, revised
from saccade_nb.vit.looks_task import GLANCE, centred, looks_at
from saccade_nb.vit.sources import photos_in

FILE = Path(__file__).parents[1] / "saccade_nb" / "data" / "real_looks.json"
MODEL = load_model("saccade_tiny.imagenet")
FINDER, LOOK, BATCH = MODEL.finder, MODEL.patch_size, 20


class Told(nn.Module):
    """Stands in for the finder. It always gives these boxes, or with None says "nowhere"."""

    def __init__(self, boxes):
        super().__init__()
        self.boxes = boxes

    def forward(self, pixels, moves):
        logits = torch.zeros(len(moves), 197)
        logits[:, -1 if self.boxes is None else 0] = 30
        boxes = torch.ones(len(moves), 4) if self.boxes is None else self.boxes
        return logits, boxes[:, None].expand(-1, 196, -1)


def first_guess(pixels, moves):
    return revised(Belief.empty(moves), *FINDER(pixels, moves), moves).subject


def best_window(pixels, moves, score, aspects=(1,), shares=(0.29,)):
    """Of the boxes in each glance that have a subject's size, the one that scores highest."""
    found = []
    for glance, move in zip(pixels, moves):
        height, width = (LOOK * move[3:]).floor().int().tolist()
        top, left, tried = (LOOK + 1 - height) // 2, (LOOK + 1 - width) // 2, []
        inside = glance[:, top : top + height - 1, left : left + width - 1]
        down, across = (inside.diff(dim=axis).abs().mean(0) for axis in (1, 2))
        for aspect in aspects:
            for side in (part * (height * width) ** 0.5 for part in shares):
                h, w = round(side / aspect**0.5), round(side * aspect**0.5)
                scores = score(down[None, :, 1:], across[None, 1:], h, w)[0]
                row, col = divmod(int(scores.argmax()), scores.shape[1])
                tried.append(
                    (
                        scores.max(),
                        top + row + h / 2 - (LOOK / 2 - 1),
                        left + col + w / 2 - (LOOK / 2 - 1),
                        h,
                        w,
                    )
                )
        found.append(max(tried)[1:])
    return torch.tensor(found) / LOOK


def sharpness(down, across, h, w):
    return F.avg_pool2d(down + across, (h, w), 1)


def outline(down, across, h, w):
    """The mean contrast along a box's four edges, each of which may be a pixel out."""
    rows = F.max_pool2d(F.avg_pool2d(down, (1, w), 1), (3, 1), 1, (1, 0))
    cols = F.max_pool2d(F.avg_pool2d(across, (h, 1), 1), (1, 3), 1, (0, 1))
    return (rows[:, h:, :-1] + rows[:, :-h, :-1]) + (cols[:, :-1, w:] + cols[:, :-1, :-w])


RULES = {
    "chosen once": first_guess,
    "sharpest place": partial(best_window, score=sharpness),
    "strongest outline": partial(
        best_window, score=outline, aspects=(0.75, 1, 1.33), shares=(0.26, 0.29, 0.32)
    ),
}


def read(images, finder=FINDER, carry=True, **settings):
    """The calibrated logits after each look, (images, looks, classes)."""
    task, weights = MODEL.task.changed(**settings), MODEL.carry.clone()
    batch = _collate([task._to_predict(MODEL, image, seed) for seed, image in enumerate(images)])
    MODEL.finder = finder
    MODEL.carry.mul_(carry)
    logits = torch.cat([*task.verdicts(MODEL, batch)], 1)
    MODEL.finder = FINDER
    MODEL.carry.copy_(weights)
    return logits


def read_whole(images, name):
    """What a model that reads an image whole says, with the image squeezed to 224 pixels."""
    small = [Regions(image).region([0, 0, *image.shape[1:]], 224, 224) for image in images]
    return network(name)(torch.stack(small) / 127.5 - 1)[:, None]


def stopped(logits, labels, stop_at):
    (stop,) = stopping([logits], stop_at)
    looks, top1 = round(float(stop.taken.float().mean()), 2), share(stop.final.argmax(1) == labels)
    return {"stop_at": stop_at, "looks": looks, "top1": top1}


def summary(batches, labels, held_out):
    """Each way's accuracy, with its gap from the learned one and that gap's 95% margin."""
    logits = {way: torch.cat([each[way] for each in batches]) for way in batches[0]}
    right = {way: (each.argmax(2) == labels[:, None]).double() for way, each in logits.items()}
    results = {key: share(right.pop(key)) for key in ["read_whole", "teacher"]}
    ways, ours = {}, logits["learned"]
    for way, hits in right.items():
        gaps = hits[:, -1] - right["learned"][:, -1]
        margin = round(1.96 * float(gaps.std()) / len(gaps) ** 0.5, 4)
        ways[way] = {"top1": [*map(share, hits.T)], "gap": share(gaps), "margin": margin}
    some = range(0, len(held_out), BATCH)
    unseen = torch.cat([read([held_out[i][0] for i in range(at, at + BATCH)]) for at in some])
    anything = torch.zeros(len(unseen))
    chosen = max(p / 100 for p in range(100) if stopped(unseen, anything, p / 100)["looks"] <= 4)
    return results | {
        "images": len(labels),
        "ways": ways,
        "stopping": [stopped(ours, labels, tenths / 10) for tenths in range(1, 11)],
        "chosen": stopped(ours, labels, chosen),
        "calibration_error": [calibration_error(each, labels) for each in ours.unbind(1)],
    }


def wholes(images):
    return {"read_whole": read_whole(images, "ours"), "teacher": read_whole(images, "teacher")}


def photos(options):
    (data, labels), batches = labelled(options.photos / "val"), []
    for start in range(0, len(data), BATCH):
        images = [data[i][0] for i in range(start, start + BATCH)]
        ways = {"learned": read(images), "middle and corners": read(images, Told(None))}
        ways["no scan state"] = read(images, carry=False)
        ways |= {path: read(images, Told(None), path=path) for path in ["random", "spiral"]}
        batches.append(ways | wholes(images))
    return summary(batches, labels, photos_in(options.photos / "unlabelled")[1])


def in_scenes(options, blur=None):
    (data, labels), batches = labelled(options.photos / "val"), []
    made = scenes(data, blur=blur).sources
    for start in range(0, len(data), BATCH):
        some = [made.scene(i) for i in range(start, start + BATCH)]
        images = [scene.image for scene in some]
        glance = looks_at([*map(Regions, images)], torch.tensor([GLANCE] * BATCH), LOOK)
        seen = glance.patches.view(-1, 3, LOOK, LOOK), glance.moves[:, 0]
        truth = torch.stack([centred(s.boxes[0], torch.tensor(s.image.shape[1:])) for s in some])
        ways = {"learned": read(images), "true box": read(images, Told(truth))}
        ways |= {name: read(images, Told(rule(*seen))) for name, rule in RULES.items()}
        batches.append(ways | wholes(images))
    held_out = scenes(photos_in(options.photos / "unlabelled")[1], blur=blur)
    return summary(batches, labels, held_out)


def video(options, films=130, length=8):
    """Films of two moving scenes each, read with three looks a frame."""
    data, labels = labelled(options.photos / "val")
    made, found = scenes(data).sources, {"carried": [], "afresh": []}
    for film in range(films):
        parts = [10 * film, (10 * film + 655) % len(data)]
        frames = [(*frame, labels[i]) for i in parts for frame in made.moving(i, length)]
        for way, rows in found.items():
            reader = Reader(MODEL, frames[0][0])
            for image, box, label in frames:
                reader = Reader(MODEL, image) if way == "afresh" else reader
                reader.show(image)
                guess = [reader.look() for _ in range(3)][-1].argmax()
                sizes, last = torch.tensor(image.shape[1:]), reader._stream.last.boxes[0, 0]
                look = centred(last, sizes)
                on_it = iou(look, centred(box, sizes)) > 0.2
                rows.append([guess == label, on_it, guess == frames[0][2]])
    results = {"films": films}
    for way, rows in found.items():
        right, on_it, stale = torch.tensor(rows).view(films, -1, 3).double().unbind(2)
        results[way] = {"top1": [*map(share, right.T)], "on_subject": share(on_it)}
        results[way]["still_the_old_answer"] = [*map(share, stale[:, length:].T)]
        found[way] = right.mean(1)
    gaps = found["carried"] - found["afresh"]
    return results | {"gap": share(gaps), "margin": round(1.96 * float(gaps.std()) / films**0.5, 4)}


def _peak(file, steps):
    """In a new process: the megabytes by which reading a file raises its peak memory."""
    predict(MODEL, sample_picture("bag"))
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = psutil.Process().memory_info().rss
    predict(MODEL, file, steps=steps)
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return round((1024 * int(status["VmHWM"].split()[0]) - before) / 1e6)


def write_film(file, frames):
    with av.open(file, "w") as film:
        stream = film.add_stream("libx264", 25)
        stream.width, stream.height = 640, 480
        for frame in range(frames):
            pixels = torch.full((480, 640, 3), frame % 256, dtype=torch.uint8).numpy()
            film.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        film.mux(stream.encode())


def files(options):
    scene, paths = pyvips.Image.new_from_file(sample_picture("scene")), {}
    with tempfile.TemporaryDirectory() as folder:
        for width, pyramid in [(2000, True), (20_000, True), (20_000, False)]:
            name = f"{width:,} x {width * 3 // 4:,}, {'a' if pyramid else 'no'} pyramid"
            paths[name] = f"{folder}/{len(paths)}.tiff"
            large = scene.thumbnail_image(width, height=width * 3 // 4, size="force")
            large.tiffsave(paths[name], tile=True, pyramid=pyramid, compression="jpeg")
        for frames in [50, 500]:
            write_film(
                paths.setdefault(f"{frames} frames of video", f"{folder}/{frames}.mp4"), frames
            )
        steps = [6, 6, 6, 2, 2]
        works = [partial(predict, MODEL, file, steps=n) for file, n in zip(paths.values(), steps)]
        seconds = [*race(works[:3], 5), *race(works[3:], 1)]
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            peaks = pool.starmap(_peak, zip(paths.values(), steps), 1)
    rows = {n: {"seconds": round(s, 3), "megabytes": m} for n, s, m in zip(paths, seconds, peaks)}
    return {"machine": machine(), "rows": rows}


def macs(options):
    return count_macs(
        MODEL, torch.rand(1, 1, 3 * LOOK**2), torch.tensor([[[0, 0, 1.0, 1, 1]]])
    ).total


def left_whole(options):
    """Of real photos at least 1.4 times as wide as high, the share taken to be no scene."""
    photos = (image for image, _ in photos_in(options.photos / "unlabelled")[1])
    wide = [Regions(image) for image in photos if image.shape[2] >= 1.4 * image.shape[1]]
    glance = looks_at(wide, torch.tensor([GLANCE] * len(wide)), LOOK)
    guess = first_guess(glance.patches.view(-1, 3, LOOK, LOOK), glance.moves[:, 0])
    return {"photos": len(wide), "whole": share(guess[:, 3] == 1)}


PARTS = {
    "photos": photos,
    "scenes": in_scenes,
    "sharp": partial(in_scenes, blur=0.0),
    "video": video,
    "wide": left_whole,
    "macs": macs,
    "files": files,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder with val/ and unlabelled/")
    parser.add_argument("--parts", choices=PARTS, nargs="+", default=list(PARTS))
    options = parser.parse_args()
    for part in options.parts:
        with torch.no_grad():
            results = {part: PARTS[part](options)}
        print(results, flush=True)
        with FileLock(Path(tempfile.gettempdir(), "real_looks.lock")):  # parts may run side by side
            stored = json.loads(FILE.read_text()) if FILE.exists() else {}
            FILE.write_text(json.dumps(stored | results, indent=1) + "\n")
