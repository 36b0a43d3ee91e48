import os

import huggingface_hub
import pytest
import torch
from helpers import ROOT, golden, layout_shapes, same_weights, weights_of
from safetensors.torch import save_file

from saccade_nb import create_model, list_models, load_model, predict, sample_picture, save_model
from saccade_nb.eye import MambaEye
from saccade_nb.inputs.images import DATA


def test_a_saved_model_comes_back_whole(eye, tmp_path):
    eye.class_ids, eye.class_names = ["a", "b", "c"], ["café", "$x$", "<i>"]
    before = torch.get_rng_state()
    loaded = load_model(save_model(eye, tmp_path / "new" / "folder"))
    assert torch.equal(before, torch.get_rng_state())
    assert same_weights(loaded, eye) and not loaded.training
    for name in ["architecture", "config", "task", "class_ids", "class_names"]:
        assert getattr(loaded, name) == getattr(eye, name)
    assert same_weights(load_model(tmp_path / "new" / "folder" / "model.safetensors"), eye)


def test_a_model_built_from_its_class_can_be_saved(tmp_path):
    eye = MambaEye(2, dim=32, depth=1, patch_size=4, move_dim=8)
    assert same_weights(load_model(save_model(eye, tmp_path)), eye)


def test_a_failed_save_keeps_the_old_model(eye, tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    save_model(eye, tmp_path)
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="No space"):
        save_model(create_model("mambaeye_micro"), tmp_path)
    assert same_weights(load_model(tmp_path), eye) and len(list(tmp_path.iterdir())) == 2


def test_saving_refuses_what_would_lose_something(eye, tmp_path):
    (tmp_path / "config.json").write_text('{"mine": 1}')
    with pytest.raises(FileExistsError, match="will not overwrite"):
        save_model(eye, tmp_path)
    assert (tmp_path / "config.json").read_text() == '{"mine": 1}'
    eye.classification_head[0] = torch.nn.Linear(32, 7)
    with pytest.raises(ValueError, match="changed since it was built"):
        save_model(eye, tmp_path / "other")


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.safetensors", lambda b: b[:-9], "damaged"),
        ("config.json", lambda b: b[:-9], "not valid JSON"),
        ("config.json", lambda b: b.replace(b'_version": 2', b'_version": 99'), "upgrade"),
        ("config.json", lambda b: b.replace(b'"depth": 2', b'"depth": 3'), "lacks"),
        ("config.json", lambda b: b.replace(b'"depth": 2', b'"depth": "2"'), "whole number"),
        ("config.json", lambda b: b.replace(b"class_ids", b"ids"), "'class_ids' is missing"),
    ],
)
def test_damaged_folders_are_explained(eye, tmp_path, file, damage, message):
    target = save_model(eye, tmp_path) / file
    target.write_bytes(damage(target.read_bytes()))
    with pytest.raises(ValueError, match=message):
        load_model(tmp_path)


@pytest.mark.parametrize("wrapper", [None, "model", "state_dict"])
def test_upstream_files_bare_or_wrapped(tmp_path, wrapper):
    weights = weights_of(golden("mambaeye")[0])
    torch.save({wrapper: weights, "epoch": 3} if wrapper else weights, tmp_path / "w.pth")
    loaded = load_model(tmp_path / "w.pth").state_dict()
    assert all(torch.equal(loaded[key], weights[key]) for key in weights)


def test_an_override_settles_the_patch_size(eye, tmp_path):
    save_file(eye.state_dict(), tmp_path / "w.safetensors")
    with pytest.raises(ValueError, match="give patch_size"):
        load_model(tmp_path / "w.safetensors")
    assert load_model(tmp_path / "w.safetensors", patch_size=8).config == eye.config


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda w: w | {"extra": torch.zeros(1)}, "stray key 'extra'"),
        (lambda w: {k: v for k, v in w.items() if "0.mixer.A_log" not in k}, "lacks .*A_log"),
        (lambda w: {"fc.weight": torch.zeros(1)}, "not an upstream"),
        (lambda w: [1, 2], "holds a list"),
    ],
)
def test_foreign_files_are_explained(tmp_path, change, message):
    torch.save(change(weights_of(golden("mambaeye")[0])), tmp_path / "w.pt")
    with pytest.raises(ValueError, match=message):
        load_model(tmp_path / "w.pt")


@pytest.mark.parametrize("size", ["tiny", "small", "base"])
@pytest.mark.parametrize("tuned", ["", "_ft"])
def test_published_names_load_a_file_with_the_published_layout(size, tuned, tmp_path, monkeypatch):
    def download(repository, file):
        assert (repository, file) == (f"usingcolor/MambaEye-{size}", f"mambaeye_{size}{tuned}.pt")
        shapes = layout_shapes(f"mambaeye_{size}")
        torch.save({k: 0.05 * torch.randn(shape) for k, shape in shapes.items()}, tmp_path / file)
        return str(tmp_path / file)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url, timeout: None)
    model = load_model(f"mambaeye_{size}.in1k{tuned}")
    assert (model.architecture, model.task.size, model.task.steps) == (
        f"mambaeye_{size}",
        512,
        4096,
    )
    assert not model.task.enlarge  # the authors' evaluation only shrinks
    assert (model.class_ids[0], model.class_names[0]) == ("n01440764", "tench")
    assert (model.class_ids[701], model.class_names[701]) == ("n03888257", "parachute")
    assert predict(model, sample_picture("cat"), steps=5).history.shape == (5, 1000)


@pytest.mark.parametrize("name", ["fovea_micro.imagenette", "saccade_micro.imagenette"])
def test_a_calibration_goes_with_its_head(name):
    same, other = (create_model(name, pretrained=True, num_classes=n) for n in (10, 3))
    assert same.temperatures.equal(load_model(name).temperatures) and same.temperatures.ne(1).any()
    assert other.temperatures.eq(1).all() and other.class_names == ["0", "1", "2"]


def test_mistaken_names_are_explained():
    with pytest.raises(ValueError, match="did you mean 'mambaeye_tiny'"):
        create_model("mambaeye_tiyn")
    with pytest.raises(ValueError, match="did you mean 'depth'"):
        create_model("mambaeye_micro", depht=2)
    with pytest.raises(ValueError, match="use load_model"):
        create_model("mambaeye_micro.fashion")
    with pytest.raises(ValueError, match=r"did you mean 'mambaeye_tiny\.in1k'"):
        load_model("mambaeye_tiny")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        load_model("runs/nowhere")


def test_the_shipped_model_is_listed_and_at_most_3_mb():
    assert "mambaeye_micro.fashion" in list_models(pretrained=True)
    files = (DATA / "models" / "mambaeye_micro.fashion").iterdir()
    assert sum(file.stat().st_size for file in files) <= 3e6


@pytest.mark.parametrize(
    ("layout", "rows", "architecture"),
    [
        ("globalmamba_plain_mini", 257, "globalmamba_plain_mini"),
        ("globalmamba_plain_tiny_bidirectional", 256, "globalmamba_plain_tiny"),
        ("globalmamba_plain_mini_bidirectional", 197, "vim_tiny"),
        ("vmamba_small", None, "vmamba_small"),
    ],
)
def test_the_family_is_worked_out_from_a_full_size_layout(layout, rows, architecture, tmp_path):
    weights = {name: torch.zeros(shape) for name, shape in layout_shapes(layout).items()}
    if rows:
        weights["pos_embed"] = torch.zeros(1, rows, weights["pos_embed"].shape[2])
    torch.save({"model": weights}, tmp_path / "w.pth")
    model = load_model(tmp_path / "w.pth")
    assert (model.architecture, model.class_names[0]) == (architecture, "tench")
    assert model.config.arguments().get("bidirectional", False) == layout.endswith("bidirectional")


def test_overrides_settle_an_unusual_position_table(tmp_path):
    weights = weights_of(golden("globalmamba_plain")[0])
    save_file(weights | {"pos_embed": torch.zeros(1, 246, 32)}, tmp_path / "w.safetensors")
    with pytest.raises(ValueError, match=r"246 position rows.*give bands"):
        load_model(tmp_path / "w.safetensors")
    assert load_model(tmp_path / "w.safetensors", bands=2).grids == ((7, 7), (14, 14))


def test_vmambas_single_file_names_and_more_bands(tmp_path):
    weights = weights_of(golden("vmamba")[0])
    for name in [name for name in weights if name.endswith("_weight")]:
        weights[name.replace("_weight", ".weight")] = weights.pop(name).flatten(0, 1)
    save_file(weights, tmp_path / "w.safetensors")
    model = load_model(tmp_path / "w.safetensors", bands=3)
    assert model.architecture == "globalmamba_tiny" and model.config.bands == 3
    assert model.config.coarse_stages == 2
    assert same_weights(model, load_model(ROOT / "tests" / "golden" / "vmamba.safetensors"))
