import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
import torch
from helpers import close
from PIL import Image, ImageCms

from saccade_nb import load_image, sample_picture
from saccade_nb.inputs.images import picture_shape, read_pixels

RGB = np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)
EXPECTED = torch.tensor(RGB).permute(2, 0, 1) / 255


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def test_every_kind_of_source_gives_the_same_tensor(tmp_path):
    file = tmp_path / "a png.JPG"
    file.write_bytes(encoded(Image.fromarray(RGB)))
    arrays = [RGB, RGB / 255, RGB.astype(np.int64), RGB.astype(">u2") * 257, RGB[::-1].copy()[::-1]]
    tensors = [EXPECTED, EXPECTED.double(), torch.tensor(RGB).permute(2, 0, 1)]
    for source in [file, str(file), file.read_bytes(), Image.open(file), *arrays, *tensors]:
        image = load_image(source)
        assert image.dtype == torch.float32
        close(image, EXPECTED, 1e-6)


@pytest.mark.parametrize(
    ("orientation", "stored"),
    list(enumerate(
        [
            RGB, RGB[:, ::-1], RGB[::-1, ::-1], RGB[::-1], RGB.swapaxes(0, 1),
            np.rot90(RGB), RGB[::-1, ::-1].swapaxes(0, 1), np.rot90(RGB, -1),
        ],
        start=1,
    )),
)  # fmt: skip
def test_exif_orientations_load_upright(orientation, stored, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    for kind in ["png", "tiff", "webp"]:
        Image.fromarray(stored).save(file := tmp_path / f"a.{kind}", exif=exif, lossless=True)
        close(load_image(file), EXPECTED)
        assert picture_shape(file) == (6, 9)


@pytest.mark.parametrize(
    ("tag", "kind", "count", "value"),
    [(282, 2, 3, b"72\0\0"), (296, 2, 2, b"2\0\0\0"), (305, 5, 1, struct.pack("<I", 38))],
)
def test_a_malformed_tag_does_not_stop_the_turn(tag, kind, count, value):
    entries = struct.pack("<HHIHH", 274, 3, 1, 6, 0) + struct.pack("<HHI", tag, kind, count) + value
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + struct.pack("<III", 0, 3, 2)
    close(load_image(encoded(Image.fromarray(np.rot90(RGB)), exif=exif)), EXPECTED)
    assert load_image(encoded(Image.fromarray(RGB), "JPEG", exif=exif)).shape == (3, 9, 6)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_a_picture_whose_exif_is_no_exif_is_read_as_stored(kind):
    assert load_image(encoded(Image.fromarray(RGB), kind, exif=b"Exif\0\0junk")).shape == (3, 6, 9)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_16_bit_ramp_stays_a_ramp(kind):
    ramp = np.linspace(0, 65535, 1000).astype(np.uint16)[None]
    close(
        load_image(encoded(Image.fromarray(ramp), kind)),
        torch.linspace(0, 1, 1000).expand(3, 1, -1),
    )


@pytest.mark.parametrize(
    ("mode", "kind"),
    [
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("P", "GIF"),
        ("P", "PNG"),
        ("RGB", "WEBP"),
        ("RGB", "HEIF"),
        ("RGB", "AVIF"),
    ],
)
def test_colours_survive(mode, kind):
    picture, file = Image.new("RGB", (16, 16), (204, 51, 0)).convert(mode), io.BytesIO()
    pillow_heif.from_pillow(picture).save(file) if kind == "HEIF" else picture.save(file, kind)
    image = load_image(file.getvalue())
    close(image.mean((1, 2)), torch.tensor([0.8, 0.2, 0]), 0.02)


def test_transparency_is_laid_on_white():
    hidden = Image.new("RGBA", (2, 2), (255, 0, 0, 0))
    keyed = encoded(Image.new("P", (2, 2), 0), transparency=0)
    deep = encoded(Image.fromarray(np.full((2, 2), 7, np.uint16)), transparency=7)
    for source in [hidden, encoded(hidden), np.array(hidden), hidden.convert("LA"), keyed, deep]:
        assert load_image(source).eq(1).all()
    close(load_image(Image.new("RGBA", (1, 1), (0, 0, 0, 51))), torch.full((3, 1, 1), 0.8))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"words", "not an image"),
        (sample_picture("cat").read_bytes()[:5000], "truncated"),
        (RGB.astype(float), r"must lie in \[0, 1\]"),
        (np.full((2, 2), np.nan), "nan"),
        (encoded(Image.new("F", (2, 2), 7.0), "TIFF"), r"must lie in \[0, 1\]"),
        (torch.tensor(RGB), r"\(C, H, W\)"),
        (np.zeros((3, 8, 8)), r"\(H, W, C\)"),
        (np.zeros((0, 8)), "shape"),
    ],
    ids=range(8),
)
def test_bad_pictures_are_explained(source, message):
    with pytest.raises(ValueError, match=message):
        load_image(source)


def test_missing_and_oversized_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"gone\.png"):
        load_image(tmp_path / "gone.png")
    header_only = sample_picture("cat").read_bytes()[:1000]
    with pytest.raises(ValueError, match="451 x 300 pixels, over max_pixels=1,000"):
        load_image(header_only, max_pixels=1000)


def test_a_colour_profile_is_applied():
    """This profile is sRGB's with its red and green swapped, and another name."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = profile.replace(b"rXYZ", b"temp").replace(b"gXYZ", b"rXYZ").replace(b"temp", b"gXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "Mine".encode("utf-16-be"))
    for mode in ["RGB", "RGBA", "P"]:
        red = Image.new("RGB", (2, 2), "red").convert(mode)
        for icc, colour in [(swapped, [0, 1.0, 0]), (profile, [1.0, 0, 0]), (b"junk", [1.0, 0, 0])]:
            close(load_image(encoded(red, icc_profile=icc))[:, 0, 0], torch.tensor(colour), 0.02)


@pytest.mark.parametrize("bands", [5, 13])
def test_a_picture_with_more_bands_is_refused_by_their_number(bands):
    tiff = encoded(Image.new("RGB", (2, 2)), "TIFF")
    entry = struct.Struct("<HHII")  # the tag of the number of bands, its type, count and value
    with pytest.raises(ValueError, match=f"it has {bands} bands"):
        load_image(tiff.replace(entry.pack(277, 3, 1, 3), entry.pack(277, 3, 1, bands)))


@pytest.mark.parametrize("bits", [8, 10, 12, 14])
def test_fewer_bits_in_sixteen_are_refused_until_they_are_named(bits, monkeypatch):
    ramp = np.linspace(0, 2**bits - 1, 50).round().astype(np.uint16)[None]
    sources = [ramp, *(encoded(Image.fromarray(ramp), kind) for kind in ["PNG", "TIFF"])]
    expected = torch.linspace(0, 1, 50).expand(3, 1, -1)
    for source in sources:
        with pytest.raises(ValueError, match=f"SACCADE_NB_BITS={bits} or 16"):
            load_image(source)
        close(load_image(source, bits=bits), expected, 0.003)
        close(load_image(source, bits=16), expected * (2**bits - 1) / 65535, 0.003)
    stated = encoded(Image.fromarray(ramp), "TIFF", tiffinfo={281: 2**bits - 1})
    close(load_image(stated), expected, 0.003)
    monkeypatch.setenv("SACCADE_NB_BITS", str(bits))
    close(load_image(sources[1]), expected, 0.003)
    with pytest.raises(ValueError, match=f"does not fit in {bits} bits"):
        load_image(2 * ramp)


def test_a_dim_16_bit_colour_file_is_refused():
    def png(value):
        header, row = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), struct.pack(">B3H", 0, *value)
        chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(row), b"IEND"]
        framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
        return b"\x89PNG\r\n\x1a\n" + b"".join(framed)

    assert load_image(png([65535, 0, 0])).flatten().tolist() == [1, 0, 0]
    with pytest.raises(ValueError, match="may hold 12 bits"):
        load_image(png([4095, 0, 0]))
    with pytest.raises(ValueError, match="save it with 8 bits"):
        load_image(png([4095, 0, 0]), bits=12)


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.float32])
def test_a_grey_picture_has_three_planes_of_its_own(kind):
    """A loader cannot pin an expanded view."""
    assert 0 not in read_pixels(np.zeros((4, 5), kind)).stride()
