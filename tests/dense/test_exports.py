"""What labelme, CVAT, Label Studio and Roboflow export, and masks that are not labels."""

import json

import numpy as np
import pytest
from helpers import picture
from PIL import Image, ImageFilter
from pycocotools import mask as rle

from saccade_nb import inspect_data
from saccade_nb.dense._masks import load_regions
from saccade_nb.dense._outlines import _runs
from saccade_nb.dense.objects import has_object_splits, load_objects

SQUARE = [2, 4, 12, 4, 12, 14, 2, 14]
DISC = (np.hypot(*(np.mgrid[:32, :32] - 15)) < 9).astype(np.uint8)
DETECTOR = "maskrcnn_vmamba_micro"


def coco(file, name="images/0.png", categories=(("cat", None),), **entry):
    file.parent.mkdir(parents=True, exist_ok=True)
    content = {
        "images": [{"id": 0, "file_name": name, "width": 32, "height": 32}],
        "categories": [
            {"id": i, "name": own, "supercategory": parent}
            for i, (own, parent) in enumerate(categories)
        ],
        "annotations": [
            {"id": 1, "image_id": 0, "category_id": len(categories) - 1, "segmentation": [SQUARE]}
            | entry
        ],
    }
    file.write_text(json.dumps(content))


def roboflow(root):
    for seed, split in enumerate(["train", "valid"]):
        picture(root / split / "0.jpg", seed)
        coco(root / split / "_annotations.coco.json", "0.jpg", [("cat", "none"), ("cat", "cat")])


def label_studio(root):
    picture(root / "images/ab-é 0.png")
    coco(root / "result.json", "..\\store\\upload\\4\\ab-%C3%A9%200.png", iscrowd="0")
    (root / "notes.json").write_text('{"categories": []}')


def cvat(root):
    picture(root / "images/default/0.png")
    turned = {"bbox": [2, 4, 10, 10], "segmentation": [], "attributes": {"rotation": 90}}
    coco(root / "annotations/instances_default.json", "0.png", **turned)


def labelme_coco(root):
    picture(root / "JPEGImages/0.jpg")
    coco(root / "annotations.json", "JPEGImages/0.jpg", [("_background_", None), ("cat", None)])


def labelme(root):
    picture(root / "0.jpg")
    halves = [[[2, 4], [7, 14]], [[12, 14], [7, 4]]]
    shapes = [
        {"label": "cat", "points": p, "shape_type": "rectangle", "group_id": 1} for p in halves
    ]
    (root / "0.json").write_text(json.dumps({"imagePath": "0.jpg", "shapes": shapes}))


@pytest.mark.parametrize("export", [roboflow, label_studio, cvat, labelme_coco, labelme])
def test_each_tools_outlines_give_the_same_object(export, tmp_path):
    export(tmp_path)
    data = load_objects(tmp_path, "train", ())
    found = data[0][1]
    assert data.class_names == ["background", "cat"] and not found["iscrowd"].any()
    assert found["boxes"][0].tolist() == pytest.approx([2, 4, 12, 14])
    assert found["masks"].sum() == found["masks"][0, 4:14, 2:12].sum() == 100
    description = inspect_data(tmp_path)
    assert description.counts["train"] == {"cat": 1} and description.warnings == []
    assert description._repr_png_().startswith(b"\x89PNG")


def test_a_rotated_box_is_turned_clockwise(tmp_path):
    picture(tmp_path / "images/0.png")
    coco(tmp_path / "a.json", bbox=[4, 14, 24, 4], segmentation=[], attributes={"rotation": 45})
    (mask,) = load_objects(tmp_path, "train", ())[0][1]["masks"]
    assert mask[22, 22] and mask[10, 10] and not mask[10, 22]


@pytest.mark.parametrize(
    "outline",
    [
        [[2, 3, float("nan"), 3, 22, 13]],
        [[2, 3, 1e9, 3, 22, 13]],
        [[2, 3, 9, 3, 22, 13, 5]],
        {"size": [32, 32], "counts": "0:"},
        {"size": [32, 32], "counts": "PPP3PPP3"},
        {"size": [32, 32], "counts": [2000, -976]},
    ],
    ids=range(6),
)
def test_an_outline_that_could_crash_the_decoder_is_refused_at_once(outline, tmp_path):
    picture(tmp_path / "images/0.png")
    coco(tmp_path / "a.json", segmentation=outline)
    with pytest.raises(
        ValueError, match=r"a\.json is not a valid COCO file: .*(corner|run-length)"
    ):
        load_objects(tmp_path, "train", ())


def test_run_lengths_are_unpacked_as_pycocotools_packs_them():
    for runs in np.random.default_rng(0).integers(1, [[5], [80], [5000]], (3, 40)).tolist():
        packed = rle.frPyObjects({"size": [sum(runs), 1], "counts": runs}, sum(runs), 1)
        assert _runs(packed["counts"].decode()) == runs


def test_a_class_with_no_objects_is_named(tmp_path):
    picture(tmp_path / "images/0.png")
    coco(tmp_path / "a.json", categories=[("eel", None), ("cat", None)])
    assert inspect_data(tmp_path).warnings == [
        "eel can never be learnt, with no usable objects to train on"
    ]


def masks(root, values, pictures="images", folder="masks", name="{}.png"):
    (root / folder).mkdir(parents=True, exist_ok=True)
    image = values if isinstance(values, Image.Image) else Image.fromarray(values)
    for i in range(2):
        picture(root / pictures / f"{i}.jpg", [i, len(pictures)])
        image.save(root / folder / name.format(i))


def labelme_voc(root):
    masks(root, DISC, "JPEGImages", "SegmentationClass")
    masks(root, 2 * DISC, "JPEGImages", "SegmentationObject")
    picture(root / "SegmentationClassVisualization/0.jpg", 9)
    (root / "class_names.txt").write_text("soil\nplant\n")


def cvat_masks(root):
    masks(root, DISC[..., None] * np.uint8([250, 50, 83]), "JPEGImages", "SegmentationClass")
    (root / "labelmap.txt").write_text("# label:color_rgb\nsoil:0,0,0::\nplant:250,50,83::\n")


def roboflow_masks(root):
    for split in ["train", "validation"]:
        masks(root, DISC, split, split, "{}_mask.png")
        (root / split / "_classes.csv").write_text("Pixel Value, Class\n0, soil\n1, plant\n")


def mmsegmentation(root, values=DISC):
    for split in ["training", "validation"]:
        masks(root, values, f"images/{split}", f"annotations/{split}")
    (root / "classes.txt").write_text("soil\nplant\n")


def numbered_from_one(root):
    mmsegmentation(root, DISC + 1)


@pytest.mark.parametrize(
    "export", [labelme_voc, cvat_masks, roboflow_masks, mmsegmentation, numbered_from_one]
)
def test_each_tools_masks_give_the_same_labels(export, tmp_path):
    export(tmp_path)
    for split in ["train", "test"]:
        data = load_regions(tmp_path, split, None, ())
        assert data.class_names == ["soil", "plant"] and (data[1][1].numpy() == DISC).all()
    description = inspect_data(tmp_path)
    assert next(iter(description.counts.values()))["plant"] == 2 * DISC.sum()
    assert description._repr_png_().startswith(b"\x89PNG")


def test_white_is_learnt(tmp_path):
    masks(tmp_path, 255 * DISC)
    with pytest.raises(ValueError, match=r"black and white.*task\.ignore=-1"):
        load_regions(tmp_path, "train", 255, ())
    for names in [(), ("road", "crack")]:
        data = load_regions(tmp_path, "train", None, names)
        assert (data[0][1].numpy() == DISC).all() and data.match(*[["road", "crack"]] * 2) == [0, 1]


WHITE = Image.fromarray(255 * DISC)
CLEAR = Image.merge("RGBA", [Image.new("L", (32, 32))] * 3 + [WHITE])


@pytest.mark.parametrize("model", [None, DETECTOR])
@pytest.mark.parametrize(
    ("mask", "name", "message"),
    [
        (WHITE, "{}.jpg", "not labels: JPEG"),
        (WHITE.filter(ImageFilter.GaussianBlur(1)), "{}.png", "not labels: it looks smoothed"),
        (WHITE.resize((20, 20)).resize((32, 32)), "{}.png", "not labels: it looks smoothed"),
        (np.float32(0.7 * DISC), "{}.tif", "fractions"),
        (CLEAR, "{}.png", "in its transparency"),
    ],
    ids=range(5),
)
def test_values_that_are_not_labels_are_refused(mask, name, message, model, tmp_path):
    masks(tmp_path, mask, name=name)
    with pytest.raises(ValueError, match=message):
        inspect_data(tmp_path, model)


def test_a_class_with_no_pixels_and_the_share_that_is_ignored(tmp_path):
    masks(tmp_path, np.uint8([[0] * 16 + [1] * 8 + [255] * 8] * 32))
    found = inspect_data(tmp_path, classes=["sky", "road", "car"], ignore=255)
    assert found.warnings == ["car can never be learnt, with no usable pixels to train on"]
    assert "the value 255, in 25.0% of the pixels" in repr(found)


def stripes(*values):
    return np.uint8(
        [[*np.repeat(values, 8, 0), *[0 * np.array(values[0])] * (32 - 8 * len(values))]] * 32
    )


@pytest.mark.parametrize(
    ("values", "ignore", "count"),
    [((1, 2, 255), 255, 2), ((1, 2, 255), -1, 3), ((85, 170, 255), None, 3), ((255,), None, 1)],
)
def test_white_is_void_only_if_the_user_says_so(values, ignore, count, tmp_path):
    masks(tmp_path, stripes(*values))
    assert len(load_objects(tmp_path, "train", (), ignore=ignore)[0][1]["boxes"]) == count
    assert len(load_regions(tmp_path, "train", ignore, ()).class_names) == count + 1
    for model in [None, DETECTOR] if ignore else []:
        with pytest.raises(ValueError, match=r"task\.ignore=255.*task\.ignore=-1"):
            inspect_data(tmp_path, model)


def with_palette(numbers, colours):
    image = Image.fromarray(numbers)
    image.putpalette(np.ravel(colours).tolist())
    return image


BLACK, GREY, FULL, RED, BLUE = [0] * 3, [128] * 3, [255] * 3, [255, 0, 0], [0, 0, 128]


def test_pascal_vocs_cream_border_is_void(tmp_path):
    masks(
        tmp_path, with_palette(stripes(1, 2, 255), [BLACK, RED] + [BLUE] * 253 + [[224, 224, 192]])
    )
    assert load_regions(tmp_path, "train", None, ())[0][1][0, ::8].tolist() == [1, 2, -1, 0]
    assert len(load_objects(tmp_path, "train", ())[0][1]["boxes"]) == 2


@pytest.mark.parametrize(
    ("training", "scored", "names", "ids"),
    [
        (stripes(128, 255), stripes(0, 255), (), ["0", "128", "255"]),
        (stripes(128, 255), stripes(0, 255), "abc", [*"abc"]),
        (stripes(128, 255), Image.fromarray(stripes(0, 255) > 0), "abc", [*"abc"]),
        (stripes(128, 255), with_palette(stripes(0, 1), [BLACK, FULL, GREY]), "abc", [*"abc"]),
        (stripes(BLUE, RED), stripes(BLACK, RED), (), ["0", "#000080", "#ff0000"]),
        (
            with_palette(stripes(1, 2), [BLACK, BLUE, RED]),
            with_palette(stripes(0, 1), [BLACK, RED]),
            (),
            ["0", "#000080", "#ff0000"],
        ),
    ],
    ids=range(6),
)
def test_a_grey_or_a_colour_is_the_same_class_in_every_file(training, scored, names, ids, tmp_path):
    masks(tmp_path, training, "train/images", "train/masks")
    masks(tmp_path, scored, "val/images", "val/masks")
    first, second = (load_regions(tmp_path, split, None, [*names]) for split in ["train", "test"])
    assert first.class_names == ids and first[0][1][0, ::8].tolist() == [1, 2, 0, 0]
    assert second.renumber(second[0][1], second.match(ids, ids))[0, ::8].tolist() == [0, 2, 0, 0]


def test_colours_are_named_by_a_list_and_left_out_by_their_code(tmp_path):
    masks(tmp_path, stripes(RED, [1, 2, 3]))
    (tmp_path / "class_dict.csv").write_text(
        "name,r,g,b\r\nroof,255, 0, 0\r\nsoil,0,0,0\r\n", "utf-16"
    )
    with pytest.raises(ValueError, match=r"task\.ignore=0x010203"):
        load_regions(tmp_path, "train", None, ())
    data = load_regions(tmp_path, "train", 0x010203, ())
    assert data.class_names == ["roof", "soil"] and data[0][1][0, ::8].tolist() == [0, -1, 1, 1]


@pytest.mark.parametrize("orientation", [2, 3, 6, 8])
def test_a_mask_turns_with_its_exif(orientation, tmp_path):
    exif, stored = Image.Exif(), np.zeros((8, 12), np.uint8)
    exif[0x0112], stored[:3, :5] = orientation, 255
    for folder in ["images", "masks"]:
        (tmp_path / folder).mkdir()
        Image.fromarray(stored).save(tmp_path / folder / "0.png", exif=exif)
    image, labels = load_regions(tmp_path, "train", None, ())[0]
    (mask,) = load_objects(tmp_path, "train", ())[0][1]["masks"]
    assert (image[0] > 0).equal(labels == 1) and mask.equal(labels == 1)


def test_what_a_mask_does_not_say_of_its_objects_is_asked(tmp_path):
    masks(tmp_path, stripes(255, 0, 255))
    with pytest.raises(ValueError, match=r"layout=blobs.*layout=masks"):
        load_objects(tmp_path, "train", ())
    for layout, ends in {"blobs": [8, 24], "masks": [24]}.items():
        assert (
            load_objects(tmp_path, "train", (), layout=layout)[0][1]["boxes"][:, 2].tolist() == ends
        )
    with pytest.raises(ValueError, match="which object is of which class"):
        load_objects(tmp_path, "train", ["cat", "dog"])


def box_of(root, **options):
    return load_objects(root, "train", (), **options)[0][1]["boxes"][0].tolist()


@pytest.mark.parametrize(
    "box", [[2, 4, 12, 18], [7, 9, 10, 10], [0.0625, 0.125, 0.3, 0.3], [0] * 4]
)
def test_a_box_gives_way_to_its_outline(box, tmp_path):
    picture(tmp_path / "images/0.png")
    coco(tmp_path / "a.json", bbox=box)
    assert box_of(tmp_path) == [2, 4, 12, 14] and "give way" in repr(inspect_data(tmp_path))
    mask = np.zeros((1, 32, 32), bool)
    mask[0, 4:14, 2:12] = True
    pairs = [(np.zeros((32, 32)), {"masks": mask, "labels": [1], "boxes": [box]})]
    assert box_of(pairs) == [2, 4, 12, 14]


@pytest.mark.parametrize(
    ("entry", "message", "kind"),
    [
        ({"bbox": [16, 20, 24, 28]}, "would as xyxy", "xyxy"),
        ({"bbox": [0.5, 0.625, 0.25, 0.25]}, "look like shares", "xywhn"),
        ({"bbox": [160, 200, 80, 80]}, "does not fit", None),
        ({"segmentation": [[v / 32 for v in SQUARE]], "bbox": [2, 4, 10, 10]}, "shares", None),
        ({"segmentation": [[0, 0, 3, 0, 3, 3]], "bbox": [20, 20, 9, 9]}, "far from its", None),
    ],
    ids=range(5),
)
def test_other_units_are_refused_until_they_are_named(entry, message, kind, tmp_path):
    picture(tmp_path / "images/0.png")
    coco(tmp_path / "a.json", **{"segmentation": []} | entry)
    with pytest.raises(ValueError, match=f"{message}.*task.box_format"):
        box_of(tmp_path)
    assert not kind or box_of(tmp_path, box_format=kind) == [16, 20, 24, 28]


def write(file, text, encoding="utf-8"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, encoding)


def wide(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 20), (len(str(file.parent)), ord(file.stem), 0)).save(
        file.with_suffix(".png")
    )


XML = """<annotation><filename>stale.jpg</filename><size><width>40</width><height>20</height></size>
<object><name> dög </name><part><name>ear</name><bndbox><xmin>9</xmin></bndbox></part>
<bndbox><xmin>10</xmin><ymin>5.0</ymin><xmax>30</xmax><ymax>10</ymax></bndbox></object></annotation>"""
LINE, PARTS = "1 0.5 0.375 0.5 0.25\n", {"a": "train", "b": "train", "c": "val"}


def voc(root):
    for stem in PARTS:
        wide(root / "JPEGImages" / stem), write(root / f"Annotations/{stem}.xml", XML, "utf-8-sig")
    (
        write(root / "ImageSets/Main/train.txt", "a\r\nb\r\n"),
        write(root / "ImageSets/Main/val.txt", "c"),
    )


def label_img(root):
    for stem, split in PARTS.items():
        wide(root / split / stem), write(root / f"{split}/{stem}.xml", XML)


def ultralytics(root):
    for stem, split in PARTS.items():
        folder = {"train": "day", "val": "night"}[split]
        wide(root / "images" / folder / stem), write(root / f"labels/{folder}/{stem}.txt", LINE)
    write(
        root / "data.yaml",
        "train: images/day\nval: C:\\set\\images\\night\nnames:\n  0: cat\n  1: dög\n",
    )


def roboflow_yolo(root):
    for stem, split in PARTS.items():
        wide(root / split / "images" / stem)
        write(root / f"{split}/labels/{stem}.txt", "1 0.25 0.25 0.75 0.25 0.75 0.5 0.25 0.5")
    write(root / "data.yaml", "train: ../train/images\nval: ../val/images\nnames: ['cat', 'dög']")


def darknet(root):
    for stem in PARTS:
        wide(root / "obj" / stem)
        write(root / f"obj/{stem}.txt", LINE.replace(".", ",") + "\r\n", "utf-16")
    write(root / "obj.names", "cat\ndög\n")
    (
        write(root / "train.txt", "data/obj/a.png\ndata/obj/b.png"),
        write(root / "valid.txt", "data/obj/c.png"),
    )


@pytest.mark.parametrize("export", [voc, label_img, ultralytics, roboflow_yolo, darknet])
def test_voc_and_yolo_give_the_same_object(export, tmp_path):
    export(tmp_path)
    assert has_object_splits(tmp_path)
    for split, stems in {"train": ["a", "b"], "test": ["c"]}.items():
        data = load_objects(tmp_path, split, ())
        found = data[0][1]
        assert [file.stem for file in data.sources] == stems
        assert [data.class_names[label] for label in found["labels"]] == ["dög"]
        assert found["boxes"].tolist() == [[10, 5, 30, 10]] and found["masks"].sum() == 100
    assert not any("did not use" in warning for warning in inspect_data(tmp_path).warnings)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("2 0.5 0.5 0.1 0.1", r"b\.txt .* not of one of the 2 classes"),
        ("1 0.5 0.5 0.1 0.1 0.93", r"b\.txt .* neither a box nor a polygon"),
        ("1 20 7.5 20 5", "does not fit its image as cxcywhn"),
    ],
)
def test_a_bad_yolo_line_is_named(line, message, tmp_path):
    ultralytics(tmp_path)
    write(tmp_path / "labels/day/b.txt", line)
    with pytest.raises(ValueError, match=message):
        load_objects(tmp_path, "train", ())


def test_data_in_two_formats_is_refused_until_one_is_named(tmp_path):
    label_img(tmp_path)
    write(tmp_path / "train/a.txt", "0 0.5 0.5 1 1")
    with pytest.raises(ValueError, match=r"task\.layout=voc or task\.layout=yolo"):
        box_of(tmp_path)
    assert [box_of(tmp_path, layout=name)[2] for name in ["voc", "yolo"]] == [30, 40]
    assert len(load_objects(tmp_path, "train", (), layout="yolo")[1][1]["boxes"]) == 0


@pytest.mark.parametrize(
    "text", ["Class;Pixel Value;Note\nsoil;0.0;\nplant;1.0;ok\n", "0\tsoil\t\n1\tplant\t\n"]
)
def test_a_list_of_classes_as_a_spreadsheet_saves_it(text, tmp_path):
    masks(tmp_path, DISC)
    write(tmp_path / "_classes.csv", text, "utf-8-sig")
    assert load_regions(tmp_path, "train", None, ()).class_names == ["soil", "plant"]


def test_numbers_from_one_mean_the_same_in_a_split_that_lacks_the_last(tmp_path):
    masks(tmp_path, stripes(1, 2, 3, 3), "train/images", "train/masks")
    masks(tmp_path, stripes(1, 2, 2, 2), "val/images", "val/masks")
    assert load_regions(tmp_path, "test", None, [*"abc"])[0][1][0, ::8].tolist() == [0, 1, 1, 1]
