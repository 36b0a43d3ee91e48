"""The dense models and their metrics. Their data is in test_dense_data.py."""

import json

import numpy as np
import pytest
import torch
from helpers import close, interrupt, same_weights
from torch import nn
from torch.nn import functional as F
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor
from torchvision.ops import masks_to_boxes
from torchvision.transforms import v2

from saccade_nb import (
    Recipe,
    create_model,
    evaluate,
    list_models,
    load_model,
    predict,
    sample_picture,
    train,
)
from saccade_nb.cli import main
from saccade_nb.dense import SegmentationReport
from saccade_nb.dense.metrics import coco_entries, coco_report, pixel_confusion
from saccade_nb.dense.scenes import fashion_scenes
from saccade_nb.tasks.task import _collate
from saccade_nb.training.runs import starting_model

HEADS = ["maskrcnn", "upernet"]
SMALL = {"dim": 8, "depths": [1, 1, 1, 1], "width": 8}


def scenes(head):
    pairs = fashion_scenes()[:10]
    return pairs if head == "maskrcnn" else [(x, y["masks"].any(0)) for x, y in pairs]


def recipe_for(head, **overrides):
    arguments = SMALL | ({"proposals": 10} if head == "maskrcnn" else {})
    task = {"size": 48, "min_scale": 0.8, "jitter": 0.2}
    recipe = Recipe(
        model=f"{head}_globalmamba_micro", epochs=2, batch_size=4, model_args=arguments, task=task
    )
    return recipe.replace(**overrides)


@pytest.mark.parametrize("family", ["globalmamba", "vmamba"])
@pytest.mark.parametrize(
    ("head", "paper"), [("maskrcnn", (50, 70, 108)), ("upernet", (62, 82, 122))]
)
def test_parameter_counts_are_the_papers(head, paper, family):
    for size, millions in zip(["tiny", "small", "base"], paper):
        with torch.device("meta"):
            model = create_model(f"{head}_{family}_{size}")
        assert sum(w.numel() for w in model.parameters()) == pytest.approx(millions * 1e6, rel=0.05)
        assert model.architecture in list_models()


def test_miou_by_hand():
    """Class 0: 3 in both of 5 in either. Class 1: 1 of 3. Class 2: 0 of 2. Class 3 is absent."""
    truth, guess = torch.tensor([0, 0, 0, 0, 1, 1, 2, -1]), torch.tensor([0, 0, 0, 1, 1, 2, 0, 3])
    report = SegmentationReport(
        images=1, confusion=pixel_confusion(guess, truth, 4), class_names="abcd"
    )
    assert report.metrics == pytest.approx({"miou": (3 / 5 + 1 / 3) / 3, "pixel_accuracy": 4 / 7})


def objects(boxes, labels=None, holes=False, **more):
    masks = torch.zeros(len(boxes), 40, 40)
    for mask, (left, top, right, bottom) in zip(masks, boxes):
        mask[top : bottom : 3 if holes else 1, left:right] = 1
    labels = labels or [1] * len(boxes)
    return coco_entries(
        {"boxes": torch.tensor(boxes).view(-1, 4), "masks": masks, "labels": labels, **more}
    )


A, B, CROWD = [0, 0, 10, 10], [20, 0, 30, 10], [0, 20, 40, 40]


@pytest.mark.parametrize(
    ("pictures", "expected"),
    [
        ([(objects([A]), objects([A], scores=[1]))], {"box_ap": 1, "mask_ap": 1}),
        ([(objects([A]), [])], {"box_ap": 0, "mask_ap50": 0}),
        # An IoU of 10/14 passes five of the ten thresholds.
        ([(objects([A]), objects([[0, 0, 14, 10]], scores=[1]))], {"box_ap": 0.5, "box_ap75": 0}),
        # Four of ten rows are an IoU of 0.4.
        ([(objects([A]), objects([A], holes=True, scores=[1]))], {"box_ap": 1, "mask_ap": 0}),
        # Found twice: hit, miss, hit. 51 levels of recall have precision 1, and 50 have 2/3.
        (
            [(objects([A, B]), objects([A, A, B], scores=[3, 2, 1]))],
            {"box_ap": (51 + 100 / 3) / 101},
        ),
        # A surer false alarm in an empty image halves the precision.
        (
            [(objects([A]), objects([A], scores=[1])), ([], objects([B], scores=[2]))],
            {"box_ap": 0.5},
        ),
        # One class is perfect and the other is missed.
        ([(objects([A, B], [1, 2]), objects([A, B], scores=[2, 1]))], {"box_ap": 0.5}),
        # A detection inside a crowd is no false alarm.
        (
            [(objects([A, CROWD], iscrowd=[0, 1]), objects([[5, 25, 9, 29], A], scores=[2, 1]))],
            {"mask_ap": 1},
        ),
    ],
)
def test_average_precision_by_hand(pictures, expected):
    metrics = coco_report(pictures).metrics
    assert {key: metrics[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("head", HEADS)
def test_it_resumes_saves_and_predicts(head, tmp_path, monkeypatch, capsys):
    recipe, data, out = recipe_for(head), scenes(head), tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, 1)
        train(recipe, data, out, progress=False)
    train(recipe, data, out, progress=False)
    model = load_model(out)
    assert same_weights(model, train(recipe, data, progress=False).model) and model.task.size == 48
    model.class_names = [r"$\nonsense$", *"<&$"][: len(model.class_names)]
    assert evaluate(model, data[:3], seen=True)._repr_png_().startswith(b"\x89PNG")
    options = {"min_score": 0} if head == "maskrcnn" else {"multi_scale": True}
    for shape in [(1, 1), (97, 301), (3, 900)]:
        result = predict(model, torch.rand(3, *shape), **options)
        assert (result.masks if head == "maskrcnn" else result.labels).shape[-2:] == shape
        assert result._repr_png_().startswith(b"\x89PNG")
    cat, plot = str(sample_picture("cat")), tmp_path / "out.png"
    assert main(["predict", cat, "--model", str(out), "--plot", str(plot), "--json"]) == 0
    assert json.loads(capsys.readouterr().out).keys() & {"objects", "shares"} and plot.exists()


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize("change", [{"precision": "bf16"}, {"grad_checkpointing": True}], ids=str)
def test_the_loops_options_come_with_it(head, change):
    plain, other = (
        train(recipe_for(head, updates=1, **c), scenes(head), progress=False) for c in ({}, change)
    )
    close(torch.tensor(other.losses), torch.tensor(plain.losses), 0.1)


@pytest.mark.parametrize(
    "name", [f"{h}_{f}_micro" for h in HEADS for f in ["globalmamba", "vmamba"]]
)
def test_the_laptop_recipes_start_from_the_shipped_classifier(name):
    data = create_model(name).task.load("fashion_mini", "test")
    model, source = (
        starting_model(Recipe.load(name), data),
        load_model("globalmamba_micro.imagenette"),
    )
    (pyramid,) = [module for module in model.modules() if type(module) is type(source)]
    assert same_weights(pyramid.stages, source.stages) and same_weights(pyramid.stem, source.stem)
    assert pyramid.config.bands == (1 if "vmamba" in name else 4)


def test_a_flip_moves_boxes_with_their_masks():
    task = create_model("maskrcnn_vmamba_micro").task.changed(size=128, flip=1)
    image, label = task.load("fashion_mini", "test")[0]
    view, target = task.labelled(None, image, label, np.random.default_rng(0), True)["scenes"]
    assert view.shape == (3, 128, 128) and torch.equal(
        target["masks"][:, ::2, ::2], label["masks"].flip(-1).byte()
    )
    close(target["boxes"], masks_to_boxes(target["masks"]) + torch.tensor([0, 0, 1, 1]))


def test_boxes_are_row_col_height_width_in_the_original():
    model = create_model("maskrcnn_vmamba_micro", num_classes=2, **SMALL)
    found = {"boxes": torch.tensor([[10.0, 2, 40, 6]]), "masks": torch.ones(1, 1, 25, 50)}
    model.forward = lambda images: [found | {"labels": torch.tensor([1]), "scores": torch.ones(1)}]
    assert predict(model, torch.rand(3, 50, 100), size=50).boxes.tolist() == [[4, 20, 8, 60]]


def test_upernet_is_pyramid_pooling_under_a_top_down_pathway():
    def enlarge(x, like):
        return F.interpolate(x, like.shape[2:], mode="bilinear")

    model = create_model("upernet_vmamba_micro", num_classes=3, **SMALL).eval()
    images, decoder = torch.randn(1, 3, 70, 100), model.decoder
    (*finer, deepest), context = model.backbone(images), decoder.lateral[3]
    pools = zip([1, 2, 3, 6], context.pools)
    pooled = [enlarge(conv(F.adaptive_avg_pool2d(deepest, n)), deepest) for n, (_, conv) in pools]
    results = [running := context.mix(torch.cat([deepest, *pooled], dim=1))]
    for i in [2, 1, 0]:
        running = decoder.lateral[i](finer[i]) + enlarge(running, finer[i])
        results.insert(0, decoder.smooth[i](running))
    fused = decoder.fuse(torch.cat([enlarge(each, finer[0]) for each in results], dim=1))
    close(model(images), enlarge(model.head(fused), images))


def sure_detector(**options):
    """It calls each of its proposals an object, where it lies. They are the smallest anchors."""
    model = create_model("maskrcnn_vmamba_micro", num_classes=2, anchor=4, **SMALL | options).eval()
    rpn, heads = model.detector.rpn, model.detector.roi_heads
    for weight in [*rpn.head.parameters(), *heads.box_predictor.parameters()]:
        weight.data.zero_()
    heads.box_predictor.cls_score.bias.data[1] = 5
    return model


def test_a_crowded_picture_gives_every_object():
    model, image = sure_detector(), torch.rand(3, 32, 32)
    count = len(predict(model, image, size=32).labels)
    assert model.detector.rpn.post_nms_top_n() == 150
    with torch.no_grad():
        assert count == len(sure_detector(proposals=1000)([image])[0]["labels"]) > 150


def test_a_perfect_detector_of_many_objects_has_a_perfect_score():
    model, image = sure_detector(), torch.rand(3, 32, 32)
    task = model.task.changed(size=32)
    with torch.no_grad():
        found = task.predict(model, image, 0)
        corners = torch.cat([found.boxes[:, :2], found.boxes[:, :2] + found.boxes[:, 2:]], dim=1)
        truth = {"boxes": corners[:, [1, 0, 3, 2]], "masks": found.masks, "labels": found.labels}
        report = task.summarise(model, [task.score(model, {"scenes": [(image, truth)]})])
    assert len(found.labels) > 150 and report.box_ap == pytest.approx(1)


@pytest.mark.parametrize("head", HEADS)
def test_a_head_for_other_classes_does_not_borrow_the_names(head):
    model = create_model(f"{head}_vmamba_micro", num_classes=4, **SMALL)
    if head == "upernet":
        model.head = nn.Conv2d(8, 2, 1)
    else:
        model.detector.roi_heads.box_predictor = FastRCNNPredictor(32, 2)
    with pytest.raises(ValueError, match="replaced its head"):
        predict(model, torch.rand(3, 32, 32), size=32)


@pytest.mark.parametrize("head", HEADS)
def test_an_augmentation_of_ones_own_moves_the_labels_with_the_pixels(head):
    task = create_model(f"{head}_vmamba_micro", **SMALL).task
    task = task.changed(size=64, min_scale=1, max_scale=1, flip=0)
    (image, label), rng = task.load("fashion_mini", "test")[0], np.random.default_rng(0)
    flipped, own = (
        task.changed(**change).labelled(None, image, label, rng, True)
        for change in [{"flip": 1}, {"augmentation": v2.RandomHorizontalFlip(1)}]
    )
    torch.testing.assert_close(own, flipped)
    with pytest.raises(TypeError, match="an image and its labels"):
        task.changed(augmentation=lambda x: x).labelled(None, image, label, rng, True)


def test_an_object_that_an_augmentation_crops_away_is_dropped():
    task = create_model("maskrcnn_vmamba_micro", **SMALL).task
    boxes, masks = torch.tensor([[0.0, 0, 4, 4], [12, 12, 20, 20]]), torch.ones(2, 32, 32).bool()
    label = {"boxes": boxes, "masks": masks, "labels": torch.tensor([1, 2])}
    label["iscrowd"], task = (
        torch.zeros(2).bool(),
        task.changed(size=32, augmentation=v2.CenterCrop(16)),
    )
    _, kept = task.labelled(None, torch.rand(3, 32, 32), label, np.random.default_rng(0), True)[
        "scenes"
    ]
    assert kept["labels"].tolist() == [2] and kept["boxes"].tolist() == [[4, 4, 12, 12]]


@pytest.mark.parametrize(
    ("head", "twice"),
    [
        ("upernet", lambda logits, classes: 2 * F.cross_entropy(logits, classes)),
        ("maskrcnn", lambda losses: 2 * sum(losses.values())),
    ],
)
def test_a_criterion_of_ones_own_is_the_loss(head, twice):
    model = create_model(f"{head}_vmamba_micro", num_classes=4, **SMALL)
    task, rng, losses = model.task.changed(size=48), np.random.default_rng(0), []
    data = task.load("fashion_mini", "test")
    batch = _collate([task.labelled(model, *data[i], rng, True) for i in range(3)])
    for criterion in [None, twice]:
        torch.manual_seed(0)
        losses.append(task.changed(criterion=criterion).loss(model, batch))
    close(losses[1], 2 * losses[0])


@pytest.mark.parametrize("head", HEADS)
def test_a_size_means_the_same_in_training_and_in_predicting(head):
    task = create_model(f"{head}_vmamba_micro", **SMALL).task.changed(short=30)
    for each in (task.changed(size=100), task.reading(size=100)):
        assert each.scaled(torch.zeros(3, 60, 80)).shape == (3, 30, 40)
