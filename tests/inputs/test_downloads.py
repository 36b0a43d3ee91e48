"""ImageNet as each source hands it over, in miniature, and data too large to read at each start."""

import io
import os
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
import scipy.io
import torch
from helpers import interrupt, picture, quick
from PIL import Image

from saccade_nb import evaluate, inspect_data, load_dataset
from saccade_nb.inputs import datasets as ours
from saccade_nb.inputs import packed
from saccade_nb.inputs.datasets import content_digest, has_test_split, imagenet_classes

IDS, NAMES = list(imagenet_classes()), list(imagenet_classes().values())
NUMBERS = [999, 2, 10]  # as text, 10 would come before 2
SPLITS = {"train": NUMBERS * 4, "val": NUMBERS * 2}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SACCADE_NB_CACHE", str(tmp_path / "cache"))


def photo(number, i):
    """Its first pixel says which class it is of."""
    pixels = np.random.default_rng([number, i]).integers(0, 256, (16, 16, 3), np.uint8)
    pixels[0, 0] = NUMBERS.index(number)
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def photos_of(split):
    return [(n, photo(n, i + 100 * (split == "val"))) for i, n in enumerate(SPLITS[split])]


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content)


def tar(members, mode="w"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, content in members.items():
            (info := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return file.getvalue()


HEAP = {f"ILSVRC2012_val_{i + 1:08}.JPEG": each for i, (_, each) in enumerate(photos_of("val"))}


def class_folders(root, split="train"):
    for i, (n, content) in enumerate(photos_of(split)):
        put(root / split / IDS[n] / f"{IDS[n]}_{i}.JPEG", content)


def kaggle(root):
    class_folders(inner := root / "ILSVRC/Data/CLS-LOC")
    for name, content in HEAP.items():
        put(inner / "val" / name, content)
    put(inner / "test/ILSVRC2012_test_00000001.JPEG", photo(2, 7))
    rows = [
        f"{name[:-5]},{IDS[n]} 1 2 3 4 {IDS[n]} 5 6 7 8 " for name, n in zip(HEAP, SPLITS["val"])
    ]
    put(
        root / "LOC_val_solution.csv",
        "\r\n".join(["ImageId,PredictionString", *rows[::-1]]).encode(),
    )
    return root


def archives(root):
    by_class = {n: {f"{IDS[n]}_{i}.JPEG": photo(n, i) for i in range(4)} for n in NUMBERS}
    put(
        root / "ILSVRC2012_img_train.tar",
        tar({f"{IDS[n]}.tar": tar(own) for n, own in by_class.items()}),
    )
    put(root / "ILSVRC2012_img_val.tar", tar(HEAP))
    synsets = np.array(
        [(i + 1, IDS[n]) for i, n in enumerate(NUMBERS)], [("ID", "O"), ("WNID", "O")]
    )
    scipy.io.savemat(meta := io.BytesIO(), {"synsets": synsets})
    truth = "\n".join(str(NUMBERS.index(n) + 1) for n in SPLITS["val"]).encode()
    kit = {
        "kit/data/meta.mat": meta.getvalue(),
        "kit/data/ILSVRC2012_validation_ground_truth.txt": truth,
    }
    put(root / "ILSVRC2012_devkit_t12.tar.gz", tar(kit, "w:gz"))
    return root


def half_unpacked(root):
    class_folders(archives(root))
    for name, content in HEAP.items():
        put(root / "val" / name, content)
    return root


def sorted_by_torchvision(root):
    class_folders(archives(root))
    class_folders(root, "val")
    return root


def webdataset(root, name="imagenet1k"):
    for split, word in {"train": "train", "val": "validation"}.items():
        for shard in (0, 1):
            members = {}
            for i, (n, content) in list(enumerate(photos_of(split)))[shard::2]:
                members |= {f"./{i}.cls": b"%d" % n, f"./{i}.jpg": content, f"./{i}.json": b"{}"}
            put(root / f"{name}-{word}-{shard:04}.tar", tar(members))
    return root


def hub_rows(split, names=None):
    datasets = pytest.importorskip("datasets")
    names = names or [f"{name}, a synonym" for name in NAMES]
    names = [name + "2" * (name in names[:i]) for i, name in enumerate(names)]
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=names))
    labels, contents = zip(*photos_of(split))
    images = [{"bytes": each, "path": f"{i}.JPEG"} for i, each in enumerate(contents)]
    return datasets.Dataset.from_dict({"image": images, "label": labels}, features)


def parquet(root):
    (root / "data").mkdir(parents=True)
    for split, word in {"train": "train", "val": "validation"}.items():
        for i in (0, 1):
            hub_rows(split).shard(2, i).to_parquet(root / f"data/{word}-{i:05}-of-00002.parquet")
    hub_rows("val").map(lambda row: {"label": -1}).to_parquet(root / "data/test-00000.parquet")
    pytest.importorskip("datasets").config.HF_DATASETS_CACHE = root.parent / "hub"
    return root


def assert_right(data, count):
    numbers = data.match(IDS, NAMES)
    assert len(data) == count and data.class_ids == [IDS[n] for n in sorted(NUMBERS)]
    assert all(NUMBERS[image[0, 0, 0]] == numbers[label] for image, label in data)


@pytest.mark.parametrize(
    ("make", "inside"),
    [
        (kaggle, ""),
        (kaggle, "ILSVRC"),
        (kaggle, "ILSVRC/Data/CLS-LOC"),
        (archives, ""),
        (half_unpacked, ""),
        (sorted_by_torchvision, ""),
        (webdataset, ""),
        (parquet, ""),
        (parquet, "data"),
    ],
)
def test_every_picture_has_its_own_class_number(make, inside, tmp_path):
    root = make(tmp_path / "my [copy]")
    before = sorted(root.rglob("*"))
    assert has_test_split(root / inside)
    assert_right(load_dataset(root / inside, "train"), 12)
    assert_right(load_dataset(root / inside, "test"), 6)
    found = inspect_data(root / inside)
    assert (found.splits, found.warnings) == ({"train": 12, "test": 6}, [])
    assert sorted(root.rglob("*")) == before


@pytest.mark.parametrize("make", [webdataset, parquet])
def test_a_run_on_shards_resumes_in_place_with_any_workers(make, tmp_path, monkeypatch):
    root, options = make(tmp_path / "shards"), {"batch_size": 4}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt(patch, after=2)
        quick(root, tmp_path / "run", **options)
    run = quick(root, tmp_path / "run", workers=1, **options)
    assert run.losses == quick(root, **options).losses and len(run.losses) == 6
    assert evaluate(tmp_path / "run", progress=False).top1 == run.metrics[-1]["top1"]


def test_a_hugging_face_dataset_is_data():
    rows = hub_rows("train").shuffle(0).select(range(11)).with_format("torch")
    assert_right(data := load_dataset(rows), 11)
    assert data.sources.sizes.tolist() == [len(data.sources[i]) for i in range(11)]
    named = hub_rows("train", [f"kind {i}" for i in range(1000)])
    assert quick(named, updates=1).model.class_names == ["kind 2", "kind 10", "kind 999"]
    with pytest.raises(ValueError, match="has the splits train: give one"):
        load_dataset(sys.modules["datasets"].DatasetDict(train=rows))
    with pytest.raises(ValueError, match=r"one column of classes.*task.label_column"):
        load_dataset(rows.add_column("labels", [0] * 11))


def test_numbers_are_imagenets_only_if_the_shards_say_so(tmp_path):
    data = load_dataset(webdataset(tmp_path / "d", "imagenet100"))
    assert data.class_ids == ["2", "10", "999"] and data.match(IDS, NAMES) == [2, 10, 999]
    put(tmp_path / "one/imagenet-train-0.tar", tar({"a.jpg": photo(2, 0), "a.cls": b"1000"}))
    with pytest.raises(ValueError, match="must count its 1,000 classes from 0"):
        load_dataset(tmp_path / "one")


def test_what_is_missing_or_cut_off_is_named(tmp_path):
    (archives(root := tmp_path / "a") / "ILSVRC2012_devkit_t12.tar.gz").unlink()
    with pytest.raises(ValueError, match=r"are in ILSVRC2012_devkit_t12\.tar\.gz"):
        load_dataset(root)
    shard = webdataset(root := tmp_path / "b") / "imagenet1k-train-0001.tar"
    for length in [4096, 2200]:  # between two members, and within one
        shard.write_bytes(shard.read_bytes()[:length])
        with pytest.raises(ValueError, match=r"train-0001\.tar is damaged"):
            load_dataset(root)
    put(shard, tar({"bad.jpg": b"no image", "bad.cls": b"2", "bare.jpg": photo(2, 50)}))
    assert (
        "bare.jpg in imagenet1k-train-0001.tar: it has no class" in inspect_data(root).warnings[0]
    )
    assert ["bad.jpg in" in each for each in quick(root, epochs=1).skipped] == [True]


def test_a_tar_beside_class_folders_is_no_shard(photos):
    put(photos / "backup.tar", tar({"a.jpg": photo(2, 0), "a.cls": b"0"}))
    assert len(load_dataset(photos)) == 60


def test_a_large_tars_index_is_kept_until_it_changes(tmp_path, monkeypatch):
    members = {"a.jpg": photo(2, 0), "a.cls": b"0", "padding": bytes(2**22)}
    put(file := tmp_path / "train.tar", tar(members))
    assert len(load_dataset(file)) == 1
    with monkeypatch.context() as patch:
        patch.setattr(packed, "opened_tar", None)
        assert load_dataset(file)[0][0].shape == (3, 16, 16)
    put(file, tar(members | {"b.jpg": photo(2, 1), "b.cls": b"1"}))
    assert len(load_dataset(file)) == 2


@pytest.fixture
def opened(monkeypatch):
    names, real = set(), Path.open
    monkeypatch.setattr(Path, "open", lambda f, *a, **k: names.add(f) or real(f, *a, **k))
    return names


def training_files(opened):
    count = sum("train" in file.parts for file in opened)
    opened.clear()
    return count


@pytest.fixture
def many(tmp_path):
    for i in range(104):
        picture(
            tmp_path / "d" / ("train" if i < 100 else "val") / "ab"[i % 2] / f"{i}.jpg", i, 16 + i
        )
    return tmp_path / "d"


def test_resuming_reads_only_the_files_that_were_touched(many, tmp_path, opened):
    options = {"updates": 1, "batch_size": 2}
    quick(many, tmp_path / "run", **options)
    assert training_files(opened) == 100
    quick(many, tmp_path / "run", **options)
    assert training_files(opened) <= 5
    before, content = (file := many / "train/a/50.jpg").stat(), bytearray(file.read_bytes())
    content[-9] ^= 1
    file.write_bytes(content)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(FileExistsError, match="images were different"):
        quick(many, tmp_path / "run", **options)


def test_large_data_is_known_by_its_sizes_and_a_sample(many, tmp_path, opened, monkeypatch):
    monkeypatch.setattr(ours, "_MOST_BYTES", 1000)
    monkeypatch.setattr(ours, "_SAMPLE", 5)
    options = {"updates": 1, "batch_size": 2}
    quick(many, tmp_path / "run", **options)
    assert training_files(opened) <= 12
    moved = shutil.copytree(many, tmp_path / "elsewhere", copy_function=shutil.copy)
    quick(moved, tmp_path / "run", **options)
    assert training_files(opened) <= 12
    picture(moved / "train/a/14.jpg", 7, 31)
    with pytest.raises(FileExistsError, match="images were different"):
        quick(moved, tmp_path / "run", **options)

    for i in range(20):  # of an uncompressed file, the size says nothing
        picture(tmp_path / "raw" / "ab"[i % 2] / f"{i}.bmp", i)
    before = content_digest(load_dataset(tmp_path / "raw"))
    picture(tmp_path / "raw/a/10.bmp", 99)
    assert content_digest(load_dataset(tmp_path / "raw")) != before


def test_a_run_that_began_with_every_file_read_still_resumes(many, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("saccade_nb.training._session.header_in", lambda folder: {"sampled": False})
        begun = quick(many, tmp_path / "run", updates=1)
    monkeypatch.setattr(ours, "_MOST_BYTES", 1000)
    assert torch.equal(
        *(torch.tensor(r.losses) for r in (begun, quick(many, tmp_path / "run", updates=1)))
    )
