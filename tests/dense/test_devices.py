"""The dense models in 16 bits and on Apple's GPUs, and their paper recipes' crops."""

import re
from importlib.resources import files

import numpy as np
import pytest
import torch
from helpers import close
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.ops import masks_to_boxes

from saccade_nb import create_model
from saccade_nb.dense.objects import load_objects
from saccade_nb.dense.tasks import DetectionTask, SegmentationTask
from saccade_nb.dense.upernet import GridAverage
from saccade_nb.ssm import use_backend
from saccade_nb.tasks.task import _collate

SMALL = {"dim": 8, "depths": [1, 1, 1, 1], "width": 8}
SCENE = load_objects("fashion_mini", "test", classes=[])[0]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_boxes_far_from_the_origin_are_not_rounded_under_autocast(dtype):
    """With no nudges, every box is an anchor, whatever the features."""
    model = create_model("maskrcnn_vmamba_micro", num_classes=2, proposals=5000, **SMALL).eval()
    model.detector.roi_heads.detections_per_img = 100  # masks are slow, and not the subject
    heads = model.detector.rpn.head, model.detector.roi_heads.box_predictor
    with torch.no_grad():
        for weight in (w for head in heads for w in head.parameters()):
            weight.zero_()
        heads[0].bbox_pred.bias.fill_(0.125)
        heads[1].bbox_pred.bias.fill_(0.125)
        image, proposals = torch.rand(3, 32, 1312), []
        model.detector.rpn.register_forward_hook(lambda _, __, out: proposals.append(out[0][0]))
        (exact,) = model([image])
        with torch.autocast("cpu", dtype):
            (mixed,) = model([image])
    assert proposals[0].max() > 1024 and proposals[1].equal(proposals[0])
    assert len(exact["boxes"]) and mixed["boxes"].equal(exact["boxes"])


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (16, 16), (7, 43)])
def test_pooling_by_matrices_is_adaptive_pooling(shape):
    x = torch.randn(2, 3, *shape)
    for cells in (1, 2, 3, 6):
        close(GridAverage(cells)(x), torch.nn.functional.adaptive_avg_pool2d(x, cells))


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.add(operation.name())
        return operation(*args, **kwargs or {})


@pytest.fixture(scope="module")
def not_on_mps():
    """Operations for which torch's own table lists a CPU kernel, and none that MPS can use."""
    table = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    text = re.sub(r"#.*", "", table.read_text("utf-8"))
    entries = {entry.partition("(")[0]: entry for entry in text.split("\n- func: ")[1:]}
    lacking = {"aten::_adaptive_avg_pool2d"}  # it has one, for sizes that divide only
    for name, entry in entries.items():
        if delegate := re.search(r"structured_delegate: (\S+)", entry):
            entry += entries[delegate[1]]
        if re.search(r"\bCPU\b", entry) and not re.search(r"\bMPS\b|Composite", entry):
            lacking.add(f"aten::{name}")
    assert len(lacking) > 20
    return {name for name in lacking if "cpu" not in name and "mkldnn" not in name}


@pytest.mark.parametrize(
    ("name", "arguments", "task"),
    [
        ("mambaeye_micro", {"depth": 1}, {"canvas": True}),
        ("fovea_micro", {"depth": 1}, {}),
        ("saccade_micro", {"depth": 1}, {"explore": 0.0, "train_steps": 3}),
        ("globalmamba_plain_micro", {"depth": 1}, {"mixup": 1.0}),
        ("causal_pyramid_micro", {"depths": [1, 1, 1, 1]}, {}),
        ("upernet_globalmamba_micro", SMALL, {"size": 64}),
        ("maskrcnn_globalmamba_micro", SMALL | {"proposals": 8}, {"size": 64}),
    ],
)
def test_a_training_step_uses_only_operations_that_mps_has(name, arguments, task, not_on_mps):
    model, (image, objects) = create_model(name, num_classes=4, **arguments), SCENE
    label = {"uper": objects["masks"].any(0).long(), "mask": objects}.get(name[:4], 1)
    task, rng = model.task.changed(**task), np.random.default_rng(0)
    batch = _collate([task.labelled(model, image, label, rng, True) for _ in range(2)])
    with use_backend("torch"), Recording() as recording:
        task.loss(model, batch).backward()
    assert len(recording.names) > 30 and not recording.names & not_on_mps


def test_a_zoomed_picture_keeps_its_boxes_on_its_objects():
    image, masks = torch.zeros(3, 60, 150, dtype=torch.uint8), torch.zeros(2, 60, 150).bool()
    masks[0, 10:40, 5:30] = masks[1, 20:55, 100:140] = True
    image[0], image[1] = 255 * masks
    objects = {"masks": masks, "boxes": masks_to_boxes(masks) + torch.tensor([0, 0, 1, 1])}
    objects |= {"labels": torch.tensor([1, 2]), "iscrowd": torch.zeros(2).bool()}
    task, rng, counts = DetectionTask(size="native", zoom=1), np.random.default_rng(0), set()
    for _ in range(40):
        view, found = task.labelled(None, image, objects, rng, True)["scenes"]
        counts.add(len(found["labels"]))
        assert found["boxes"].equal(masks_to_boxes(found["masks"]) + torch.tensor([0, 0, 1, 1]))
        assert (view[found["labels"] - 1] > 0).equal(found["masks"].bool())
        assert (view > 0).sum() == found["masks"].sum()
    assert {0, 1} <= counts


def test_a_window_of_one_class_is_drawn_again():
    image, labels = torch.zeros(3, 8, 24), (torch.arange(24) >= 12).expand(8, 24).long()

    def mixed(max_share):
        task = SegmentationTask("native", min_scale=1, max_scale=1, window=8, max_share=max_share)
        rngs = map(np.random.default_rng, range(100))
        windows = [task.labelled(None, image, labels, rng, True)["labels"] for rng in rngs]
        return sum(0.25 < (window == 1).float().mean() < 0.75 for window in windows)

    assert mixed(1) < 35 and mixed(0.75) > 80
