"""Large files, read a region at a time. "Large" is made small here, so that the files are."""

import sys
from copy import deepcopy

import numpy as np
import pytest
import pyvips
import torch
from helpers import close
from PIL import Image

import saccade_nb as nb
from saccade_nb.inputs import regions
from saccade_nb.inputs.images import UnreadableImage, read_pixels
from saccade_nb.inputs.regions import Regions, open_regions

PHOTO = Image.open(nb.sample_picture("coffee")).resize((1500, 1000), Image.Resampling.BICUBIC)
SQUARES = [(-250, 0, 1500), (100, 700, 600), (800, 1300, 400), (333, 444, 90)]


@pytest.fixture(autouse=True)
def low_threshold(monkeypatch):
    monkeypatch.setattr(regions, "_LARGE", 10**6)
    monkeypatch.setattr(regions, "_OVERVIEW", 300)


def tiled(file, pixels=None, orientation=1, **options):
    image = pyvips.Image.new_from_array(np.asarray(PHOTO) if pixels is None else pixels)
    image = image.copy(interpretation="srgb" if image.bands > 2 else "b-w")
    image.set_type(pyvips.GValue.gint_type, "orientation", orientation)
    image.tiffsave(file, tile=True, **options)
    return file


def alike(picture, file):
    whole = Regions(read_pixels(file))
    assert picture.shape == whole.shape
    for square in SQUARES:
        assert (picture.square(*square, 64) - whole.square(*square, 64)).abs().mean() < 0.025


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"pyramid": True, "compression": "jpeg"},
        {"pyramid": True, "subifd": True, "compression": "deflate", "bigtiff": True},
        {"pyramid": True, "orientation": 6},
        {"pixels": np.asarray(PHOTO.convert("L"))},
        {"pixels": np.dstack([PHOTO, np.tri(1000, 1500, 300, np.uint8) * 255])},
    ],
    ids=["flat", "pages", "sub-images", "turned", "grey", "transparent"],
)
def test_a_tiled_file_gives_the_regions_of_the_whole(tmp_path, options):
    picture = open_regions(file := tiled(tmp_path / "slide [1].tif", **options))
    assert picture.lazy and (len(picture.levels) > 2) == ("pyramid" in options)
    alike(deepcopy(picture), file)


def test_a_turned_jpeg_is_decoded_no_finer_than_it_is_looked_at(tmp_path):
    (exif := Image.Exif())[0x0112] = 8
    PHOTO.save(file := tmp_path / "phone.jpg", exif=exif, quality=95)
    picture = open_regions(file)
    assert picture.reduced(150).shape == (3, 188, 125)
    alike(picture, file)
    assert picture.reduced().equal(read_pixels(file))


def test_a_square_keeps_the_shape_and_is_grey_beyond_the_edge():
    look = Regions(torch.ones(3, 50, 100)).square(-25, 0, 100, 8)
    close(look[0, :, 3], torch.tensor([0.5, 0.5, 1, 1, 1, 1, 0.5, 0.5]))
    assert Regions(torch.ones(3, 50, 100)).square(500, 0, 10, 8).eq(0.5).all()


@pytest.mark.parametrize(
    "name", ["saccade_tiny.imagenet", "mambaeye_micro.imagenette", "fovea_micro.imagenette"]
)
def test_a_glimpse_model_reads_a_file_too_large_to_be_read_whole(tmp_path, monkeypatch, name):
    model, file = nb.load_model(name), tiled(tmp_path / "slide.tif", pyramid=True)
    expected = nb.predict(model, PHOTO, steps=4)
    monkeypatch.setenv("SACCADE_NB_MAX_PIXELS", "200000")
    result = nb.predict(model, file, steps=4)
    assert result.image_size == (1000, 1500) and (result.probs - expected.probs).abs().max() < 0.2
    close(result.boxes[0], expected.boxes[0], 0.02)
    close(nb.predict_many(model, [file, PHOTO], steps=4).probs[0], result.probs)
    assert nb.embed(model, file, steps=4).isfinite().all()
    nb.Reader(model, file).look(900, 1400)
    with pytest.raises(UnreadableImage, match="1500 x 1000 pixels, over max_pixels=200,000"):
        nb.predict("globalmamba_micro.imagenette", file)


def test_limits_a_missing_extra_and_damage_each_get_a_message(tmp_path, monkeypatch):
    file = tiled(tmp_path / "flat.tif", compression="deflate")
    content = file.read_bytes()
    (broken := tmp_path / "broken.tif").write_bytes(
        content[:5000] + bytes(10**5) + content[105000:]
    )
    table = nb.predict_many(None, [broken, file], steps=2)
    assert "broken.tif" in table.errors[0] and table.labels[1]

    monkeypatch.setenv("SACCADE_NB_MAX_PIXELS", "200000")
    with pytest.raises(UnreadableImage, match="in its coarsest level"):
        open_regions(file)
    monkeypatch.setitem(sys.modules, "pyvips", None)
    with pytest.raises(ImportError, match=r"saccade_nb\[tiles\]"):
        open_regions(file)
    monkeypatch.delenv("SACCADE_NB_MAX_PIXELS")
    assert not open_regions(file).lazy
