"""Pushing and fetching models through the hub's real client, against a mock of the hub."""

import argparse
import io

import pytest
import torch
from helpers import layout_shapes, same_weights
from huggingface_hub import ModelCard, constants, file_download
from mock_hub import commit_of, serving

from saccade_nb import (
    Recipe,
    create_model,
    load_dataset,
    load_model,
    predict,
    push_to_hub,
    sample_picture,
)
from saccade_nb.training.runs import starting_model
from saccade_nb.zoo.upstream import PUBLISHED


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving() as server:
        template = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        settings = {"ENDPOINT": server.address, "HUGGINGFACE_CO_URL_TEMPLATE": template}
        settings |= {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": False}
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", server.address)
        monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
        assert file_download.hf_hub_url("a/b", "c").startswith(server.address)
        yield server


def test_a_model_goes_up_with_a_card_and_comes_back(hub, eye):
    eye.class_names = ["<script>", "```", "café"]
    name = push_to_hub(eye, "me/eye", description="From my photos.", license="mit", token="right")
    loaded, files = load_model(name), hub.repositories["me/eye"][-1]
    assert same_weights(loaded, eye) and loaded.class_names == eye.class_names
    card = ModelCard(files["README.md"].decode())
    assert (card.data.license, card.data.pipeline_tag) == ("mit", "image-classification")
    assert "From my photos." in card.text and '````json\n["<script>", "```", "café"]' in card.text

    other = create_model("vim_micro", num_classes=2)
    push_to_hub(other, "me/eye", token="right")
    assert hub.repositories["me/eye"][-1]["README.md"] == files["README.md"]
    assert same_weights(create_model(name, pretrained=True), other)
    assert same_weights(load_model(f"{name}@{commit_of(files)}"), eye)


def test_what_goes_wrong_is_said(hub, eye):
    hub.repositories["them/resnet"] = [{"config.json": b'{"architecture": "resnet18"}'}]
    with pytest.raises(FileExistsError, match="will not overwrite"):
        push_to_hub(eye, "them/resnet", token="right")
    with pytest.raises(ValueError, match="not a saccade_nb model"):
        load_model("hf-hub:them/resnet")
    with pytest.raises(ConnectionError, match="log in"):
        push_to_hub(eye, "me/eye", token="wrong")
    with pytest.raises(ConnectionError, match="could not fetch me/eye"):
        load_model("hf-hub:me/eye")
    assert list(hub.repositories) == ["them/resnet"] and len(hub.repositories["them/resnet"]) == 1


def as_a_trainer_saves(shapes):
    weights = {key: 0.05 * torch.randn(shape) for key, shape in shapes.items()}
    torch.save(
        {"model": weights, "args": argparse.Namespace(lr=1), "epoch": 3}, file := io.BytesIO()
    )
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "layout", "banded"),
    [
        ("vim_tiny", "globalmamba_plain_mini_bidirectional", "globalmamba_plain_mini"),
        ("vmamba_tiny", "vmamba_tiny", "globalmamba_tiny"),
    ],
)
def test_a_published_baseline_loads_and_starts_its_globalmamba(
    hub, name, layout, banded, monkeypatch
):
    shapes, known = layout_shapes(layout), PUBLISHED[f"{name}.in1k"]
    if known.on_the_hub:
        content = as_a_trainer_saves(shapes | {"pos_embed": (1, 197, 192)})
        hub.repositories["hustvl/Vim-tiny-midclstok"] = [{"vim_t_midclstok_76p1acc.pth": content}]
    else:
        monkeypatch.setitem(PUBLISHED, f"{name}.in1k", known._replace(place=hub.address))
        with pytest.raises(ConnectionError, match="vssm1_tiny_0230s_ckpt_epoch_264"):
            load_model(f"{name}.in1k")
        hub.plain_files[f"/{known.file}"] = as_a_trainer_saves(shapes)
    model = create_model(name, pretrained=True)
    settings = [model.pretrained_cfg[key] for key in ["input_size", "crop_pct", "interpolation"]]
    assert settings == [(3, 224, 224), 0.875, "bicubic"] and model.class_names[0] == "tench"

    started = starting_model(Recipe(model=banded, init=f"{name}.in1k"), load_dataset())
    theirs, ours = model.state_dict(), started.state_dict()
    assert ours.keys() - theirs.keys() == ({"all_bands"} if name == "vmamba_tiny" else set())
    changed = {key for key in theirs if not torch.equal(ours[key], theirs[key])}
    assert changed - {"pos_embed"} == {"head.weight", "head.bias"} and started.task == model.task
    assert predict(started, sample_picture("cat"), size=64).probs.isfinite().all()
