"""The authors' pipeline on the device, against images made step by step with other libraries."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torchvision.transforms.v2.functional as TF
from accelerate.utils import send_to_device
from helpers import close, quick, same_weights
from PIL import Image

from saccade_nb import Recipe, predict, sample_picture
from saccade_nb.eye import _canvas
from saccade_nb.eye.glimpses import glimpse
from saccade_nb.eye.task import GlimpseTask
from saccade_nb.inputs._warping import Changes, blur_filter, homography, render
from saccade_nb.inputs.images import read_pixels, resize
from saccade_nb.tasks.task import _collate

EYE = SimpleNamespace(patch_size=16, move_dim=8)
CAT = resize(read_pixels(sample_picture("cat")), 90)
PAPER = GlimpseTask(**Recipe.load("mambaeye_tiny").task)
SMALL = PAPER.changed(size=64, train_steps=12)


def rendered(warp=None, blur=(1, 0, 0), colour=(1, 1, 0, 1, 0, 0), shape=CAT.shape[1:]):
    sizes = torch.tensor([CAT.shape[1:]])
    warp = np.diag([1 / shape[0], 1 / shape[1], 1]) if warp is None else warp
    filters = np.stack([blur_filter(blur[0], reach, 1) for reach in blur[1:]])
    changes = Changes(*(torch.tensor(x).float()[None] for x in (warp, filters, colour, [0] * 4)))
    rows, cols = (torch.arange(side)[None, None, :, None] for side in shape)
    pixels = CAT.flatten(1).T
    return render(pixels, sizes, CAT.shape[1:], changes, rows, cols.mT)[0, :, 0]


def test_resizing_blur_and_colour_are_torchvisions():
    cat = CAT / 255
    close(rendered(), cat)
    large = torch.nn.functional.interpolate(cat[None], (150, 131), mode="bicubic")[0]
    close(rendered(shape=(150, 131)), large.clamp(0, 1))
    inner = (slice(None), slice(4, -4), slice(2, -2))  # torchvision reflects at the edge
    close(rendered(blur=(2.5, 4, 2))[inner], TF.gaussian_blur(cat, [5, 9], [2.5, 2.5])[inner])
    for brightness, contrast, saturation, hue in [(1.4, 0.7, 1.3, 0.1), (0.6, 1.4, 0.6, -0.4)]:
        bright = TF.adjust_brightness(cat, brightness)
        pivot = TF.rgb_to_grayscale(bright).mean().item()
        expected = TF.adjust_saturation(TF.adjust_contrast(bright, contrast), saturation)
        expected = TF.adjust_hue(expected, hue)
        colour = [brightness, contrast, pivot, saturation, hue]
        close(rendered(colour=[*colour, 0]), expected, 1e-3)
        close(rendered(colour=[*colour, 1]), TF.rgb_to_grayscale(expected, 3), 1e-3)


def test_a_tilt_is_pillows():
    square, corners = _canvas._SQUARE, np.array([[9, 0], [0, 80], [70, 95], [55, 12]])
    matrix = homography(corners[:, ::-1], (square * CAT.shape[1:])[:, ::-1])
    picture = Image.fromarray(CAT.permute(1, 2, 0).numpy()).transform(
        (95, 70), Image.Transform.PERSPECTIVE, (matrix / matrix[2, 2]).flatten()[:8], Image.BICUBIC
    )
    ours = rendered(homography(corners, square), shape=(70, 95))
    assert (ours - read_pixels(picture) / 255).abs().mean() < 0.004
    assert ours[:, 0, 0].sum() == 0 and ours[:, 35, 45].sum() > 0


@pytest.mark.parametrize("path", ["random", "hilbert"])
def test_a_batch_gives_the_glimpses_of_its_finished_pictures(path, monkeypatch):
    """Whatever the sizes and types of an image's neighbours, and under autocast too."""
    monkeypatch.setattr(_canvas, "_GROUP", 5)
    task = SMALL.changed(path=path)
    pictures = [CAT, CAT[:, :1, :1], CAT[:, :3], CAT.mT / 255, resize(CAT, 300), CAT[:, :, :20]] * 3

    def each(make):
        return [make(image, np.random.default_rng(i)) for i, image in enumerate(pictures)]

    batch = _collate(each(lambda image, rng: task.labelled(EYE, image, 0, rng, True)))
    with torch.autocast("cpu", torch.bfloat16):
        found = task.glimpses(EYE, send_to_device(batch, "cpu"))
    for i, example in enumerate(each(lambda image, rng: task.example(EYE, image, rng, True))):
        for ours, plain in zip(found, glimpse(example["images"], example["positions"], 16, 8)):
            torch.testing.assert_close(ours[i], plain, atol=2e-4, rtol=0)
        height, width = example["sizes"]
        close(batch["images"][i, :, :height, :width], example["images"], 1e-3)
        assert (
            not batch["images"][i, :, height:].any() and not batch["images"][i, ..., width:].any()
        )


@pytest.mark.parametrize("canvas", [True, False])
def test_no_value_is_read_back_from_the_device(canvas):
    """The meta device has no values to give, and refuses to mix with the host's tensors."""
    task, rng = SMALL.changed(canvas=canvas), np.random.default_rng(0)
    batch = _collate([task.labelled(EYE, CAT, 0, rng, True) for _ in range(3)])
    with pytest.MonkeyPatch.context() as patch:  # autocast does not know that device
        patch.setattr(torch, "autocast", lambda *_, **__: torch.no_grad())
        found = task.glimpses(EYE, send_to_device(batch, "meta"))
    assert [tuple(part.shape) for part in found] == [(3, 12, 768), (3, 12, 8), (3, 12)]


def test_the_papers_recipe_draws_with_the_authors_chances_and_sends_no_padding():
    rng, photo = np.random.default_rng(0), CAT[:, :30, :40]
    drawn = [PAPER.labelled(EYE, photo, 0, rng, True) for _ in range(1500)]
    batch = _collate(drawn)
    assert batch["pixels"].pixels.dtype == torch.uint8
    assert len(batch["pixels"].pixels) == batch["pixel_sizes"].prod(1).sum() <= 1500 * 30 * 40
    happened = {
        0.4: batch["colour"][:, 0] != 1,
        0.2: batch["colour"][:, 5] == 1,
        0.3: batch["warp"][:, 2, :2].abs().amax(1) > 1e-9,
        0.5: torch.linalg.det(batch["warp"].double()) < 0,
        0.401: batch["erased"][:, 2] > 0,
        0.499: (batch["positions"] < 0).flatten(1).any(1),
    }
    for chance, flags in happened.items():
        assert flags.float().mean() == pytest.approx(chance, abs=0.04)


def test_a_subclass_keeps_its_own_example():
    class Inverted(GlimpseTask):
        def example(self, model, image, rng, training):
            example = super().example(model, image, rng, training)
            return example | {"images": 1 - example["images"]}

    task = Inverted(size=32, train_steps=4, canvas=True)
    assert (task.example(EYE, 0 * CAT, np.random.default_rng(0), True)["images"] == 1).all()


def test_a_subclass_that_reads_no_picture_keeps_the_fast_loader(eye):
    class Weighted(GlimpseTask):
        def example(self, model, image, rng, training):
            return super().example(model, image, rng, training) | {"weight": torch.tensor(2.0)}

        def loss(self, model, batch):
            return batch["weight"].mean() * super().loss(model, batch)

    losses = []
    for task in (kind(size=32, train_steps=4, canvas=True) for kind in (GlimpseTask, Weighted)):
        batch = _collate([task.labelled(eye, CAT, 0, np.random.default_rng(0), True)])
        losses.append(task.loss(eye, batch))
        assert "images" not in batch
    close(losses[1], 2 * losses[0])


def test_an_augmentation_of_ones_own_takes_the_canvass_place():
    task = SMALL.changed(augmentation=torch.zeros_like)
    example = task.example(EYE, CAT, np.random.default_rng(0), True)
    assert "pixels" not in example and not example["images"].any()


def test_a_run_on_a_canvas_is_the_same_with_workers(photos):
    task = Recipe.load("mambaeye_tiny").task | {"size": 20, "steps": 8, "train_steps": 8}
    alone, helped = (quick(photos, task=task, epochs=1, workers=n) for n in (0, 1))
    assert same_weights(alone.model, helped.model)


def test_a_small_picture_is_enlarged_only_if_a_size_is_asked_for(eye):
    eye.task = eye.task.changed(size=180, enlarge=False)
    assert eye.task.view(eye, CAT).shape == CAT.shape
    assert eye.task.view(eye, resize(CAT, 400)).shape[2] == 180
    assert predict(eye, CAT).boxes[0, 3] == eye.patch_size
    assert predict(eye, CAT, size=180).boxes[0, 3] == eye.patch_size / 2
