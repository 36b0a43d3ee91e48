"""DeiT's augmentation, against timm's own."""

import random

import numpy as np
import pytest
import torch
from PIL import Image

from saccade_nb import sample_picture
from saccade_nb.inputs import _operations as ours
from saccade_nb.inputs.augment import Augmentation, random_crop

theirs = pytest.importorskip("timm.data")


@pytest.mark.parametrize("strength", [-1, -0.87, 0.3, 0.93])
def test_every_operation_gives_timms_pixels(strength, monkeypatch):
    (policy,) = theirs.create_transform(
        64, True, auto_augment=f"rand-m{abs(strength) * 10:.0f}-inc1", interpolation="bicubic"
    ).transforms[2:3]
    monkeypatch.setattr(random, "random", lambda: float(strength < 0))  # the sign
    with Image.open(sample_picture("cat")) as file:
        cat = file.convert("RGB").resize((60, 40))
    for (name, operation), reference in zip(ours.OPERATIONS.items(), policy.ops, strict=True):
        assert (reference.prob, policy.num_layers) == (0.5, 2)
        reference.prob, reference.magnitude = 1, 10 * abs(strength)
        gap = np.array(operation(cat, strength), int) - np.array(reference(cat), int)
        assert np.abs(gap).max() <= 1, name


def test_a_quarter_of_pictures_get_no_operation_and_a_quarter_are_erased():
    rng, noise = np.random.default_rng(0), torch.randint(20, 200, (3, 16, 16), dtype=torch.uint8)
    for settings, unchanged in [({"rand_augment": 9}, 0.25), ({"erase": 0.25}, 0.75)]:
        task = Augmentation(flip=0, like_timm=True, **settings)
        share = np.mean([task.vary(noise, rng).equal(noise) for _ in range(1000)])
        assert share == pytest.approx(unchanged, abs=0.05)


def test_crops_have_timms_areas():
    random.seed(0)
    rng, image, picture = (
        np.random.default_rng(0),
        torch.zeros(1, 375, 500),
        Image.new("L", (500, 375)),
    )
    draw = theirs.transforms.RandomResizedCropAndInterpolation.get_params
    expected = np.mean([np.prod(draw(picture, (0.08, 1), (3 / 4, 4 / 3))[2:]) for _ in range(4000)])
    retried, trimmed = (
        np.mean([random_crop(image, 0.08, rng, retry).numel() for _ in range(4000)])
        for retry in (True, False)
    )
    assert retried == pytest.approx(expected, rel=0.03) and trimmed > 1.1 * expected
