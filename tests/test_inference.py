import subprocess
import sys

import pytest
import torch
from helpers import close, same_weights
from PIL import Image

from saccade_nb import (
    create_transform,
    evaluate,
    glimpse,
    load_image,
    load_model,
    predict,
    predict_many,
    sample_picture,
    scan_path,
)
from saccade_nb.eye import PATHS
from saccade_nb.inputs.images import DATA

FASHION = "mambaeye_micro.fashion"


@pytest.mark.parametrize("name", ["mambaeye_micro", "globalmamba_micro", "fovea_micro"])
def test_the_photo_models_are_small_and_know_their_classes(name):
    model, folder = load_model(f"{name}.imagenette"), DATA / "models" / f"{name}.imagenette"
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 5e6
    assert model.class_names[:2] == ["tench", "English springer"] and len(model.class_names) == 10
    sky, rows = torch.tensor([0.35, 0.55, 0.9]).view(3, 1, 1).repeat(1, 160, 200), torch.arange(160)
    dome = (torch.hypot(rows[:, None] - 70.0, torch.arange(200) - 100.0) < 40) & (rows < 65)[
        :, None
    ]
    sky[:, dome] = torch.tensor([[0.9], [0.15], [0.1]])
    assert predict(model, sky).label == "parachute"


def test_load_model_with_no_name_gives_the_photo_mambaeye():
    assert same_weights(load_model(), load_model("mambaeye_micro.imagenette"))


@pytest.mark.parametrize("name", ["Sneaker", "Bag", "Coat"])
def test_the_fashion_model_names_the_samples(name):
    assert predict(FASHION, sample_picture(name.lower())).label == name


def test_the_fashion_model_on_the_embedded_test_pictures():
    assert evaluate("mambaeye_micro.fashion").top1 > 0.87


@pytest.mark.full
def test_the_fashion_model_on_all_of_fashion_mnist():
    report = evaluate("mambaeye_micro.fashion", "fashion_mnist")
    assert report.images == 10_000 and report.top1 >= 0.88


def test_streamed_prediction_equals_one_pass(eye):
    image, path = torch.rand(3, 50, 70), scan_path("random", 50, 70, 8, 1100, seed=3)
    result = predict(eye, image, steps=1100, size="native", seed=3)
    close(result.history, eye(*glimpse(image[None], path[None], 8, 64)[:2])[0].softmax(-1))
    assert torch.equal(result.probs, result.history[-1])
    assert result.boxes.tolist() == [[*corner, 8, 8] for corner in path.tolist()]


@pytest.mark.parametrize("shape", [(224, 224), (512, 512), (97, 301), (1, 1), (3, 5000)])
@pytest.mark.parametrize("size", [None, "native"])
def test_one_model_reads_and_draws_any_shape(eye, shape, size):
    result = predict(eye, torch.rand(3, *shape), size=size)
    assert result.probs.sum() == pytest.approx(1)
    assert result._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("path", PATHS[1:])
def test_boxes_are_in_the_original_picture(eye, path):
    boxes = predict(eye, torch.rand(3, 160, 320), path=path, steps=8).boxes
    assert sorted(boxes.tolist()) == [[r, c, 80, 80] for r in (0, 80) for c in (0, 80, 160, 240)]


def test_stop_at_ends_on_the_first_confident_glimpse():
    whole, early = (predict(FASHION, sample_picture("bag"), stop_at=p) for p in (None, 0.6))
    steps = len(early.history)
    assert 1 < steps < len(whole.history) and len(early.boxes) == steps
    assert early.history[:-1].max() < 0.6 <= early.confidence
    close(early.history, whole.history[:steps])


def test_a_grey_model_ignores_colour():
    cat = load_image(sample_picture("cat"))
    grey = Image.open(sample_picture("cat")).convert("L")
    close(predict(FASHION, cat).history, predict(FASHION, grey).history, 0.05)


def test_the_model_is_left_as_it_was(eye):
    task = eye.train().task
    result = predict(eye, torch.rand(3, 9, 9), steps=3)
    assert eye.training and eye.task is task and not result.probs.requires_grad


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "steps is 0"),
        ({"steps": 2.5}, "whole number"),
        ({"size": "big"}, "'native'"),
        ({"path": "zigzag"}, "choose from random"),
        ({"stop_at": 90}, "from 0 to 1"),
        ({"device": "abacus"}, "not available"),
    ],
)
def test_mistakes_are_named(eye, options, message):
    with pytest.raises(ValueError, match=message):
        predict(eye, torch.rand(3, 9, 9), **options)


def test_a_size_means_the_same_to_predict_and_to_a_transform():
    model, tulips = load_model("globalmamba_micro.imagenette"), sample_picture("tulips")
    for settings in [{"size": 64}, {"size": 64, "crop": 0}]:
        pixels = create_transform(model, **settings)(tulips)
        assert (pixels.shape == (3, 64, 64)) == ("crop" not in settings)
        close(predict(model, tulips, **settings).probs, model(pixels[None]).softmax(-1)[0])


@pytest.mark.parametrize("run", [predict, predict_many])
def test_a_replaced_head_does_not_get_the_old_names(eye, run):
    eye.classification_head[0] = torch.nn.Linear(32, 2)
    with pytest.raises(ValueError, match="gives 2 scores, but has names for 3 classes"):
        run(eye, torch.rand(3, 9, 9))


def test_importing_loads_no_numba_and_predicting_no_drawing_library():
    code = (
        "import sys; from saccade_nb import *; print('numba' in sys.modules);"
        "predict(None, sample_picture('bag')); print({'matplotlib', 'ipywidgets'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\nset()\n"
