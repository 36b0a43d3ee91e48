"""ONNX files, run in onnxruntime as a caller with no PyTorch would run them."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import ROOT, close
from torch import nn

from saccade_nb import (
    create_model,
    create_transform,
    export_onnx,
    load_model,
    predict,
    sample_picture,
)
from saccade_nb.cli import main
from saccade_nb.ssm import Mamba, Mamba2

CAT = sample_picture("cat")
pytestmark = pytest.mark.full


def opened(file):
    session = onnxruntime.InferenceSession(file)
    about = session.get_modelmeta().custom_metadata_map
    return session, {key: json.loads(value) for key, value in about.items()}


def scans(file):
    return [node.op_type for node in onnx.load(file).graph.node].count("Scan")


def test_the_command_exports_the_trained_pyramid(tmp_path, capfd, caplog):
    name, file = "globalmamba_micro.imagenette", tmp_path / "model.onnx"
    assert main(["export", name, str(file), "--size", "80"]) == 0
    assert len("".join(capfd.readouterr()).splitlines()) == 1
    assert [record for record in caplog.records if record.levelname != "DEBUG"] == []
    (session, about), expected = opened(file), predict(name, CAT, size=80)
    images = create_transform(name, **about["preprocessing"])(CAT).numpy()
    for batch in (1, 5):
        (logits,) = session.run(["logits"], {"images": np.stack([images] * batch)})
        close(torch.from_numpy(logits).softmax(1)[-1], expected.probs, 1e-3)
    assert about["class_names"] == expected.class_names and about["preprocessing"]["size"] == 80
    assert about["preprocessing"]["mean"] == [0.485, 0.456, 0.406] and scans(file) == 5
    assert str(ROOT).encode() not in file.read_bytes() and list(tmp_path.iterdir()) == [file]


def test_the_converted_model_at_another_size(tmp_path):
    name = "vitmamba_tiny.imagenet"
    session, about = opened(export_onnx(name, tmp_path / "model.onnx", size=160))
    images = create_transform(name, **about["preprocessing"])(CAT).numpy()
    (logits,) = session.run(["logits"], {"images": np.stack([images] * 3)})
    close(torch.from_numpy(logits).softmax(1)[-1], predict(name, CAT, size=160).probs, 1e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("globalmamba_plain_mini", {"depth": 1, "dim": 32}),
        ("vitmamba_micro", {"depth": 2, "bands": [0.5, 1], "num_classes": 0}),
        ("causal_plain_micro", {"depth": 1, "in_chans": 1, "num_classes": 0}),
        ("causal_pyramid_micro", {"depths": [2, 1, 1, 1], "bands": 2, "coarse_stages": 1}),
    ],
)
def test_the_other_whole_image_families(name, options, tmp_path):
    model = create_model(name, **options)
    session, _ = opened(export_onnx(model, tmp_path / "model.onnx"))
    images = torch.randn(1, *model.pretrained_cfg["input_size"])
    assert model.training
    close(torch.from_numpy(session.run(None, {"images": images.numpy()})[0]), model.eval()(images))


def test_a_glimpse_model_steps_with_its_state_and_temperatures(tmp_path):
    model = load_model("fovea_micro.imagenette")
    session, about = opened(file := export_onnx(model, tmp_path / "step.onnx"))
    patches, moves = torch.rand(1, 7, 3 * 12**2), torch.rand(1, 7, 64)
    expected = model.task.calibrated(model, model(patches, moves), 0)
    state = {i.name: np.zeros([1, *i.shape[1:]], np.float32) for i in session.get_inputs()[2:]}
    for t in range(7):
        glimpse = {"patches": patches[:, t].numpy(), "moves": moves[:, t].numpy()}
        logits, *after = session.run(
            ["logits", *(f"next_{name}" for name in state)], glimpse | state
        )
        state = dict(zip(state, after))
        close(torch.from_numpy(logits) / about["preprocessing"]["temperatures"][t], expected[:, t])
    assert scans(file) == 0 and about["preprocessing"]["patch_size"] == 12


@pytest.mark.parametrize("make", [lambda: Mamba(16, 4), lambda: Mamba2(16, 4, headdim=8)])
def test_pytorchs_own_exporter_writes_one_scan_for_any_length(make, tmp_path):
    layer, file, free = make().eval(), tmp_path / "layer.onnx", torch.export.Dim.DYNAMIC
    example, other = torch.randn(2, 5, 16), torch.randn(3, 200, 16)
    torch.onnx.export(layer, (example,), file, dynamic_shapes=({0: free, 1: free},), verbose=False)
    session = onnxruntime.InferenceSession(file)
    close(torch.from_numpy(session.run(None, {"x": other.numpy()})[0]), layer(other))
    assert scans(file) == 1


def test_what_cannot_be_exported_is_named(tmp_path):
    file = tmp_path / "model.onnx"
    for model, where, message in [
        (create_model("upernet_vmamba_micro"), file, "only whole-image and glimpse"),
        (create_model("mambaeye_micro", mixer=lambda dim: nn.Identity()), file, "cannot stream"),
        (None, tmp_path / "model.pt", "must end in .onnx"),
    ]:
        with pytest.raises(ValueError, match=message):
            export_onnx(model, where)
    assert not list(tmp_path.iterdir())
    file.write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        export_onnx(None, file)
    assert file.read_text() == "mine"
