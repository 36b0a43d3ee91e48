import json
import sys

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle
from test_dense import recipe_for

from saccade_nb import create_model, evaluate, train
from saccade_nb.dense._masks import load_regions
from saccade_nb.dense.objects import load_objects


def write(file, values, palette=False):
    file.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.asarray(values, np.uint8))
    if palette:
        image.putpalette(np.random.default_rng(0).integers(256, size=768).tolist())
    image.save(file)


def pairs(root, pictures="images", masks="masks", ending="", values=(0, 1, 2), count=3):
    for i in range(count):
        write(root / pictures / f"a_{i}.jpg", np.full((12, 18, 3), 50 * i + len(pictures)))
        mask = np.tile(np.repeat(values, 18 // len(values)), (12, 1))
        write(root / masks / f"a_{i}{ending}.png", mask, palette=i % 2 == 0)
    return root


@pytest.fixture
def coco(tmp_path):
    """Gaps in the ids, a polygon, both run-length codes, a crowd, and an empty box and image."""
    square = np.zeros((20, 30), np.uint8, order="F")
    square[2:6, 10:15] = 1
    packed = {"size": [20, 30], "counts": rle.encode(square)["counts"].decode()}
    entries = [
        (5, 90, [1, 1, 8, 4], [[1, 1, 9, 1, 9, 5, 1, 5]], 0),
        (5, 7, [10, 2, 5, 4], packed, 0),
        (8, 7, [0, 0, 3, 20], {"size": [20, 30], "counts": [0, 60, 540]}, 1),
        (8, 7, [4, 4, 0, 3], [], 0),
        (8, 90, [25, 15, 9, 9], [], 0),
    ]
    keys = ["image_id", "category_id", "bbox", "segmentation", "iscrowd"]
    content = {
        "images": [
            {"id": i, "file_name": f"é {i}.png", "height": 20, "width": 30} for i in (5, 8, 11)
        ],
        "categories": [{"id": 90, "name": "$dog"}, {"id": 7, "name": "cat"}],
        "annotations": [dict(zip(keys, entry)) for entry in entries],
    }
    (tmp_path / "annotations").mkdir()
    for split in ["train2017", "val2017"]:
        (tmp_path / f"annotations/instances_{split}.json").write_text(
            json.dumps(content), "utf-8-sig"
        )
        (tmp_path / f"annotations/captions_{split}.json").write_text("{}")
        for image in content["images"]:
            write(tmp_path / split / image["file_name"], np.full((20, 30, 3), len(split)))
    return tmp_path


def test_coco_annotations(coco, caplog):
    data = load_objects(coco, "train", [])
    first, second, third = (data[i][1] for i in range(3))
    assert data.class_names == ["background", "cat", "$dog"]
    assert first["labels"].tolist() == [2, 1] and first["masks"].sum((1, 2)).tolist() == [32, 20]
    assert first["boxes"].tolist() == [[1, 1, 9, 5], [10, 2, 15, 6]]
    assert second["iscrowd"].tolist() == [True, False] and second["masks"].sum((1, 2)).tolist() == [
        60,
        25,
    ]
    assert third["masks"].shape == (0, 20, 30)
    run = train(recipe_for("maskrcnn", batch_size=1, epochs=1), coco, progress=False)
    assert "annotation 2 of é 8.png: its box is empty" in caplog.text
    assert (
        len(run.losses) == 3
        and evaluate(run.model, coco / "annotations/instances_val2017.json", seen=True).images == 3
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"images"', '"images" oops', "instances_train2017.json is not a valid"),
        ('"bbox"', '"box"', "instances_train2017.json .* 'bbox' is missing"),
        ('"category_id": 90', '"category_id": 91', "instances_train2017.json .* category 91"),
        ('"image_id": 8', '"image_id": 9', "instances_train2017.json .* image 9"),
        ("[0, 60, 540]", "[0, 60]", "instances_train2017.json .* run-length"),
        ('"height": 20', '"height": 21', r"é 5\.png the size"),
        ("11.png", "12.png", r"é 12\.png: there is no such file"),
    ],
)
def test_a_bad_coco_file_is_named(coco, old, new, message):
    file = coco / "annotations/instances_train2017.json"
    file.write_text(file.read_text("utf-8-sig").replace(old, new))
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        load_objects(coco, "train", [])


def test_a_missing_evaluator_is_named(coco, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools", None)
    with pytest.raises(ImportError, match="pip install pycocotools"):
        train(recipe_for("maskrcnn"), "fashion_mini")


def test_a_folder_of_instance_masks(tmp_path):
    pairs(tmp_path, "PNGImages", "PedMasks", "_mask", values=(0, 9, 4))
    (tmp_path / "Annotation").mkdir()
    (tmp_path / "Annotation/a_0.txt").write_text("notes")
    data = load_objects(tmp_path, "train", ["walker"])
    assert data.class_names == ["background", "walker"]
    assert data[0][1]["boxes"].tolist() == [[12, 0, 18, 12], [6, 0, 12, 12]]


@pytest.mark.parametrize(
    "layout",
    [("{}", "{}annot"), ("images/{}", "masks/{}"), ("{}/images", "{}/labels")],
    ids=str,
)
def test_split_layouts_and_palette_masks(tmp_path, layout):
    for split, count in {"train": 3, "val": 2, "test": 1}.items():
        pairs(tmp_path, *(part.format(split) for part in layout), values=(0, 7, 255), count=count)
    train_part, test_part = (load_regions(tmp_path, split, 255, []) for split in ["train", "test"])
    assert (len(train_part), len(test_part), train_part.class_names) == (3, 2, ["0", "7"])
    assert [train_part[i][1][0, ::6].tolist() for i in (0, 1)] == [[0, 1, -1]] * 2
    assert create_model("upernet_vmamba_micro").task.has_test_split(tmp_path)


def test_ade20ks_layout_ignores_label_0(tmp_path):
    for split in ["training", "validation"]:
        pairs(tmp_path, f"images/{split}", f"annotations/{split}", values=(0, 1, 150))
    lines = [f"{i}\t0.1\t1\t1\tthing {i}" for i in range(1, 151)]
    (tmp_path / "objectInfo150.txt").write_text("\n".join(["Idx\tRatio\tTrain\tVal\tName", *lines]))
    data = load_regions(tmp_path, "test", 255, [])
    assert data[0][1][0, ::6].tolist() == [-1, 0, 149] and data.class_names[149] == "thing 150"
    run = train(recipe_for("upernet", epochs=1), tmp_path, progress=False)
    assert evaluate(run.model, tmp_path).confusion.sum() == 3 * 12 * 12


def test_named_classes_score_masks_that_have_only_numbers(tmp_path):
    pairs(tmp_path, values=(0, 1, 2))
    task = {"classes": ["sky", "road"], "ignore": 2}
    run = train(
        recipe_for("upernet", epochs=1, task=task), tmp_path, tmp_path / "run", progress=False
    )
    report = evaluate(run.folder, tmp_path, seen=True)
    assert report.class_names == ["sky", "road"] and report.confusion.sum(1).tolist() == [216, 216]
    write(tmp_path / "masks/a_1.png", np.full((12, 18), 9))
    with pytest.raises(ValueError, match=r"a_1\.png has the label 9"):
        evaluate(run.folder, tmp_path)


@pytest.mark.parametrize(
    ("file", "values", "message"),
    [
        (
            "masks/a_1.png",
            np.zeros((12, 17)),
            r"a_1\.png is 17 x 12 pixels, but its image is 18 x 12",
        ),
        ("masks/a_1.png", np.full((12, 18), 3), r"a_1\.png has the label 3.*task\.ignore=3"),
        (
            "masks/a_1.png",
            np.full((12, 18, 3), [1, 2, 3]),
            r"a_1\.png has the label #010203.*labelmap",
        ),
        ("masks/b.png", np.zeros((12, 18)), r"image for .*b\.png is missing"),
        ("images/b.png", np.zeros((12, 18)), r"mask for .*b\.png is missing"),
    ],
    ids=range(5),
)
def test_a_bad_mask_is_named_before_training(tmp_path, file, values, message):
    (pairs(tmp_path) / "classes.txt").write_text("sky\r\nroad\r\ncar\r\n\r\n", "utf-8-sig")
    write(tmp_path / file, values)
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        train(recipe_for("upernet"), tmp_path, tmp_path / "run")
    assert not (tmp_path / "run").exists()
