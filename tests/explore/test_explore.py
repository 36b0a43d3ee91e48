import subprocess
import sys

import pytest
import torch
from matplotlib.figure import Figure
from PIL import Image

from saccade_nb import explore, predict, sample_picture
from saccade_nb.explore import explore_bands, explore_paths, watch
from saccade_nb.explore._explorer import FRAMES
from saccade_nb.explore.paths import reveal


def upload(widget, name, content, size=None):
    for start in range(0, len(content), 100):
        widget.upload._handle_custom_msg({"start": start}, [content[start : start + 100]])
    widget.upload._handle_custom_msg({"name": name, "size": size or len(content)}, [])


def changes(widget, control, value):
    before, control.value = bytes(widget.picture.value), value
    return bytes(widget.picture.value) != before


def test_the_path_explorer_follows_its_controls():
    widget = explore_paths()
    for name, value in [("path", "hilbert"), ("step", 7), ("size", 64)]:
        assert changes(widget, widget.controls[name], value)
    assert widget.controls["step"].max == 3 * 4
    for name, value in [
        ("size", 320),
        ("step", 99),
        ("size", 64),
        ("path", "raster"),
        ("size", 320),
    ]:
        widget.controls[name].value = value
    assert widget.controls["step"].value == 99


def test_the_watcher_follows_its_controls():
    widget = watch(model="mambaeye_micro.fashion")
    assert widget.result.label == "Sneaker" and "Ankle boot" in widget.classes.value
    assert changes(widget, widget.slider, 30)
    assert changes(widget, widget.menus["path"], "raster")
    assert changes(widget, widget.menus["image"], "bag")


def test_the_watcher_shows_the_fovea_zooming():
    widget = watch()
    assert widget.menus["image"].value == "scene" and "parachute" in widget.classes.value
    widget.menus["path"].value = "raster"
    assert changes(widget, widget.menus["model"], "fovea_micro.imagenette")
    assert widget.menus["path"].disabled and widget.message.value == ""
    assert widget.result.boxes[0].tolist() == [0, 0, *widget.result.image_size]
    assert changes(widget, widget.slider, 1)


def test_the_watcher_takes_uploads_and_survives_bad_ones():
    widget = watch(model="mambaeye_micro.fashion")
    upload(widget, "mine.png", sample_picture("bag").read_bytes())
    assert (widget.menus["image"].value, widget.result.label) == ("mine.png", "Bag")
    assert widget.slider.value == len(widget.result.history)
    upload(widget, "cut.png", b"begun", size=9)
    assert "only a part" in widget.message.value
    upload(widget, "<b>notes.txt", b"words")
    assert "&lt;b&gt;notes.txt" in widget.message.value and "not an image" in widget.message.value
    assert widget.menus["image"].value == "mine.png" and changes(widget, widget.slider, 2)


def test_the_watcher_switches_models_and_goes_back_when_offline(eye, monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    eye.class_names = ["<script>", r"$\nonsense$", "猫"]
    widget = watch(sample_picture("bag"), eye)
    assert "&lt;script&gt;" in widget.classes.value and widget.slider.max == 20
    widget.menus["model"].value = "mambaeye_micro.fashion"
    assert widget.result.label == "Bag" and "Sandal" in widget.classes.value
    widget.slider.value = 64
    widget.menus["model"].value = "mambaeye_tiny.in1k"
    assert "Could not download" in widget.message.value
    assert widget.menus["model"].value == "mambaeye_micro.fashion"
    widget.menus["model"].value = "your model"
    assert widget.slider.value == 20 and widget.message.value == ""


def test_a_gif_has_a_frame_for_each_early_glimpse(eye, tmp_path):
    eye.class_names = [r"$\nonsense$", "x" * 200, "<"]
    for steps in [1, 5]:
        file = predict(eye, torch.rand(3, 30, 40), steps=steps).save_gif(tmp_path / "a.gif")
        with Image.open(file) as gif:
            assert gif.n_frames == steps


def test_the_band_explorer_follows_its_controls():
    widget = explore_bands(torch.rand(3, 5, 40))
    for name, value in [("image", "coffee"), ("cut", 1.0), ("bands", 8)]:
        assert changes(widget, widget.controls[name], value)
    assert widget.controls["cut"].value == 2 / 128


def test_the_lowest_cut_says_how_many_coefficients_it_keeps():
    figure = explore_bands()._draw(image="cat", bands=4, cut=2**-6)
    assert figure.axes[1].get_title() == "keeps 7 of 33,376"


def test_nothing_shows_through_the_veil():
    image, box = torch.rand(3, 32, 32), torch.tensor([[0, 0, 16, 16]])
    ax = Figure().subplots()
    reveal(ax, image, box)
    shown = torch.from_numpy(ax.images[0].get_array().data).permute(2, 0, 1)
    assert torch.equal(shown[:, :16, :16], image[:, :16, :16])
    assert (shown[:, 16:] == shown[:, -1:, -1:]).all()


@pytest.mark.parametrize("name", [name for name in explore.__all__ if name.startswith("explore_")])
def test_every_control_of_an_explorer_changes_its_picture(name):
    before = torch.random.get_rng_state()
    widget = getattr(explore, name)()
    for control in widget.controls.values():
        if hasattr(control, "options"):
            other = next(option for option in control.options if option != control.value)
        else:
            other = control.base**control.max if hasattr(control, "base") else control.max
        assert changes(widget, control, other) and widget.message.value == ""
    assert torch.equal(before, torch.random.get_rng_state())


@pytest.mark.parametrize("name", ["paths", "bands", "tokens", "augmentation", "gaze"])
def test_an_explorer_takes_the_readers_picture_however_thin(name):
    make = getattr(explore, f"explore_{name}")
    assert bytes(make(torch.rand(3, 2, 300)).picture.value) != bytes(make().picture.value)
    with pytest.raises(ValueError, match="not an image"):
        make(b"words")


def test_frames_are_drawn_only_on_request_and_leave_the_widget_as_it_was(monkeypatch):
    widget = explore.explore_results("loss")
    still = bytes(widget.picture.value)
    assert FRAMES not in widget._repr_mimebundle_()
    monkeypatch.setenv("SACCADE_NB_FRAMES", "1")
    stored = widget._repr_mimebundle_()[FRAMES]
    assert stored["controls"] == [{"name": "size", "values": [32, 64, 128, 192], "start": 1}]
    assert len(set(stored["frames"])) == 4 and bytes(widget.picture.value) == still


@pytest.mark.parametrize("name", ["mambaeye_micro.imagenette", "globalmamba_micro.imagenette"])
def test_a_model_with_few_classes_says_so_in_its_figure(name):
    note = predict(name, sample_picture("cat")).figure().get_supxlabel()
    assert "only 10 classes" in note and "parachute" in note


def test_plots_need_no_widget_library(tmp_path):
    code = """
import importlib, pkgutil, sys
sys.modules["ipywidgets"] = sys.modules["anywidget"] = None
from saccade_nb import explore, predict, sample_picture
for module in pkgutil.iter_modules(explore.__path__):
    if module.name not in ("_explorer", "_glimpses", "_watch"):
        importlib.import_module(f"saccade_nb.explore.{module.name}")
result = predict("mambaeye_micro.fashion", sample_picture("bag"), steps=2)
result.save_plot("a.png"), result.save_gif("a.gif")
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert (tmp_path / "a.png").exists() and (tmp_path / "a.gif").exists()
