"""Write what the live model needs into build/live: scripts, runtime, models and sample images.

tools/add_live.py then puts it in the site. The two are apart so that this can run beside Quarto.
"""

import json
import math
import shutil
import subprocess
from itertools import islice, product
from pathlib import Path

import numpy as np
import onnx
import torch
from PIL import Image
from torch import nn

from saccade_nb import Reader, export_onnx, load_dataset, load_model, predict, sample_picture
from saccade_nb.eye.paths import PATHS, scan_path
from saccade_nb.inputs.images import DATA
from saccade_nb.ssm import use_backend
from saccade_nb.tasks.whole_image import normalise
from saccade_nb.zoo.onnx import _quietly, _without_notes

SOURCE = Path(__file__).resolve().parent.parent / "live"
RUNTIME = SOURCE / "node_modules/onnxruntime-web/dist"
LOOKS, BANDS, CLUTTER = "saccade_tiny.imagenet", "vitmamba_tiny.imagenet", "saccade_micro.clutter"
MODELS = {
    LOOKS: "1,000 classes, look by look",
    BANDS: "1,000 classes, band by band",
    "saccade_micro.flowers": "5 flowers, with learned looks",
    CLUTTER: "10 clothes in clutter: the game",
    "mambaeye_micro.fashion": "10 clothes, by MambaEye",
    "mambaeye_micro.imagenette": "10 things, by MambaEye",
    "fovea_micro.imagenette": "10 things, by a fovea",
    "saccade_micro.imagenette": "10 things, with learned looks",
}
CANVASES = 48


def write_scripts(out):
    subprocess.run(["npm", "--prefix", SOURCE, "run", "build", "--", "--outDir", out], check=True)
    shutil.copy(SOURCE / "live.css", out)
    shutil.copy(RUNTIME / "ort.wasm.bundle.min.mjs", out / "ort.js")
    shutil.copy(RUNTIME / "ort-wasm-simd-threaded.wasm", out / "ort.wasm")


def write_samples(out):
    """The samples of each kind, as live/src/files.ts describes them."""
    credits = json.loads((DATA / "picture_credits.json").read_bytes())

    def copied(name):
        file = Path(shutil.copy(sample_picture(name), out)).name
        return {"file": file, "name": name} | ({"credit": credits[name]} if name in credits else {})

    return {
        "imagenet": [*map(copied, ["scene", "coffee", "daisy", "cat", "tulips"])],
        "flowers": [*map(copied, ["sunflower", "daisy", "dandelion", "rose", "tulips"])],
        "imagenette": [],  # its photos may not be shared
        "fashion": [*map(copied, ["sneaker", "bag", "coat"])],
        "clutter": write_canvases(out),
    }


def is_fair(model, image, label):
    """Whether the policy needs three to ten looks, two would do, and empty places would not.

    The game asks for 50%. The margins keep a browser's rounding from deciding a round.
    """
    belief = predict(model, image, steps=10).history[:, label]
    if (
        belief[0] > 0.3
        or belief[1] > 0.5
        or belief.max() < 0.5
        or (belief - 0.5).abs().min() < 0.01
    ):
        return False
    reader = Reader(model, image)
    reader.look()

    def after(place, looks):
        fork = reader.fork()
        return max(fork.look(*place)[label] for _ in range(looks))

    if any(after(corner, 9) > 0.45 for corner in product([0, image.shape[-1] - 1], repeat=2)):
        return False
    centres = (reader.choices().boxes[:, :2].long() + 8).tolist()
    return sum(after(at, 1) >= 0.55 for at in centres if image[0, *at] > 0) >= 2


def write_canvases(out):
    data, model, canvases = load_dataset("fashion_clutter", "test"), load_model(CLUTTER), []
    fair = (pair for pair in map(data.__getitem__, range(len(data))) if is_fair(model, *pair))
    for number, (image, label) in enumerate(islice(fair, CANVASES), 1):
        file = f"canvas_{number}.png"
        Image.fromarray(image[0].numpy()).save(out / file)
        canvases.append({"file": file, "name": f"canvas {number}", "label": int(label)})
    return canvases


def grid_paths(cells):
    """For each grid whose longer side has `cells`, and each path, the cells' numbers in order."""
    grids = [shape for other in range(1, cells + 1) for shape in [(cells, other), (other, cells)]]
    return {
        f"{rows}x{cols}": {
            name: (scan_path(name, rows, cols, 1).numpy() @ [cols, 1]).tolist()
            for name in PATHS
            if name != "random"
        }
        for rows, cols in grids
    }


class EveryBand(nn.Module):
    """From an image's pixels, in [0, 1], to the logits after each band."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, patches):
        model, task = self.model, self.model.task
        images = normalise(patches.view(1, 3, task.size, task.size), task.mean, task.std)
        return model.head(torch.cat([*model.read_bands(images)]))


def export_bands(file):
    model = load_model(BANDS).requires_grad_(False)
    size, names = model.task.size, {"input_names": ["patches"], "output_names": ["logits"]}
    with use_backend("torch"), _quietly():
        example = (torch.rand(1, 3 * size**2),)
        proto = torch.onnx.export(
            EveryBand(model).eval(), example, verbose=False, **names
        ).model_proto
    _without_notes(proto.graph)
    sides = [side for side, _ in model.band_sizes(size, size)]
    settings = {"size": size, "crop": model.task.crop, "steps": len(sides), "bands": sides}
    settings["temperatures"] = model.temperatures.tolist()
    for key, value in {"class_names": model.class_names, "preprocessing": settings}.items():
        proto.metadata_props.add(key=key, value=json.dumps(value))
    onnx.save(proto, file)


def halve_weights(file):
    """Store the weights in the float16 in which they ship, and widen them as the file is opened."""
    graph = (proto := onnx.load(file)).graph
    for weight in graph.initializer:
        name, values = weight.name, onnx.numpy_helper.to_array(weight)
        large = values.dtype == np.float32 and values.size > 2000 and np.abs(values).max() < 1e4
        if large and ((half := values.astype(np.float16)) == values).all():
            weight.CopyFrom(onnx.numpy_helper.from_array(half, f"{name}_half"))
            graph.node.insert(
                0, onnx.helper.make_node("Cast", [weight.name], [name], to=weight.FLOAT)
            )
    onnx.save(proto, file)


def card_of(file, samples):
    """What the page must know about a model. onnxruntime-web cannot read a file's metadata."""
    proto = onnx.load(file)
    card = {entry.key: json.loads(entry.value) for entry in proto.metadata_props}
    states = [value for value in proto.graph.input if value.name.startswith("state_")]
    card["states"] = [[d.dim_value for d in s.type.tensor_type.shape.dim[1:]] for s in states]
    settings = card["preprocessing"]
    if not settings.keys() & {"places", "policy", "bands"}:
        draws = np.random.default_rng(0).random((settings["steps"], 3), np.float32)
        card["draws"] = draws.tolist()  # those of `predict`, for a fovea
        if "path" in settings:
            card["paths"] = grid_paths(math.ceil(settings["size"] / settings["patch_size"]))
    card.pop("class_ids", None)
    samples = samples[file.stem.partition(".")[2]]
    if file.stem == BANDS:  # it would not find the subject of the scene
        samples = samples[:0:-1]
    return card | {"name": file.stem, "bytes": file.stat().st_size, "samples": samples}


def write_cards(out):
    samples = write_samples(out)
    files = {name: card_of(out / f"{name}.onnx", samples) for name in MODELS}
    files["index"] = {
        "models": MODELS,
        "photos": samples["flowers"][:3] + samples["imagenet"][1::2],
        "runtime_bytes": (out / "ort.wasm").stat().st_size,
    }
    for name, content in files.items():
        (out / f"{name}.json").write_text(json.dumps(content, separators=(",", ":")))


def main():
    out = SOURCE.parent / "build/live"
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    write_scripts(out)
    for name in MODELS.keys() - {BANDS}:
        export_onnx(name, out / f"{name}.onnx")
    export_bands(out / f"{BANDS}.onnx")
    for name in MODELS:
        halve_weights(out / f"{name}.onnx")
    write_cards(out)


if __name__ == "__main__":
    main()
