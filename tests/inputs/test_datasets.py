import random
import shutil

import numpy as np
import pytest
import torch
import torchvision
from helpers import picture
from PIL import Image

from saccade_nb import load_dataset, sample_picture
from saccade_nb.inputs import datasets
from saccade_nb.inputs.datasets import content_digest, hold_out


def test_the_embedded_set_is_balanced_and_its_splits_are_apart():
    train, test = load_dataset("fashion_mini"), load_dataset("fashion_mini", "test")
    assert set(np.bincount(train.labels)) == {600} and set(np.bincount(test.labels)) == {100}
    assert not {x.tobytes() for x in train.sources} & {x.tobytes() for x in test.sources}


def test_litter_is_neither_class_nor_sample(photos):
    before = load_dataset(photos)
    for name in [
        ".ipynb_checkpoints/a.png", "__MACOSX/b/a.png", ".DS_Store", "empty/notes.txt",
        "<b>sneaker/._0.png", "<b>sneaker/Thumbs.db", "<b>sneaker/.ipynb_checkpoints/0.png",
    ]:  # fmt: skip
        (photos / name).parent.mkdir(parents=True, exist_ok=True)
        (photos / name).write_bytes(b"litter")
    after = load_dataset(photos)
    assert (after.class_ids, after.labels, after.sources) == (
        before.class_ids,
        before.labels,
        before.sources,
    )


def test_the_content_decides_what_is_a_picture(photos):
    for number, name in enumerate(["upper.PNG", "no extension", "wrong.jpg", "download.bin"]):
        (photos / "sac à main" / f"{number}.png").rename(photos / "sac à main" / name)
    (photos / "sac à main" / "notes.txt").write_text("words")
    data = load_dataset(photos)
    assert len(data) == 60 and all(image.shape[0] == 3 for image, _ in data)


def test_imagenette_is_downloaded_once_and_whole(photos, tmp_path, monkeypatch):
    def download(self):
        for split in ["train", "val"]:
            (self._size_root / split / "n01440764").mkdir(parents=True)
            shutil.copy(photos / "sac à main/0.png", self._size_root / split / "n01440764/0.JPEG")
            if split == "train" and failures.pop():
                raise OSError("the line dropped")

    failures = [False, True]
    monkeypatch.setattr(torchvision.datasets.Imagenette, "_download", download)
    monkeypatch.setenv("SACCADE_NB_CACHE", str(tmp_path / "cache"))
    with pytest.raises(ConnectionError, match="check the network"):
        load_dataset("imagenette")
    for split in ["train", "test"]:
        assert load_dataset("imagenette", split).class_names == ["tench"]


def test_wordnet_folders_get_readable_names(photos):
    (photos / "$trousers$").rename(photos / "n01440764")
    assert load_dataset(photos).class_names == ["<b>sneaker", "tench", "sac à main"]


@pytest.mark.parametrize("name", ["val", "valid", "validation", "test"])
def test_split_folders(photos, tmp_path, name):
    shutil.copytree(photos, tmp_path / "data" / "train")
    shutil.copytree(photos / "sac à main", tmp_path / "data" / name / "sac à main")
    assert [len(load_dataset(tmp_path / "data", split)) for split in ("train", "test")] == [60, 20]


def test_mistakes_are_named(tmp_path):
    with pytest.raises(ValueError, match="one folder of images per class"):
        load_dataset(tmp_path)
    with pytest.raises(FileNotFoundError, match="fashion_mini"):
        load_dataset("fashion")


def test_fashion_mnist_from_torchvisions_files_and_when_offline(tmp_path, monkeypatch):
    def offline(self):
        if not self._check_exists():
            raise RuntimeError("Error downloading")

    monkeypatch.setattr(datasets, "_DEBIAN_FASHION", tmp_path / "absent")
    monkeypatch.setattr(torchvision.datasets.FashionMNIST, "download", offline)
    monkeypatch.setenv("SACCADE_NB_CACHE", str(tmp_path))
    with pytest.raises(ConnectionError, match="fashion_mini"):
        load_dataset("fashion_mnist")
    raw = tmp_path / "FashionMNIST" / "raw"
    raw.mkdir(parents=True)
    for prefix in ["train", "t10k"]:
        header = np.array([2051, 1, 28, 28], ">i4").tobytes()
        (raw / f"{prefix}-images-idx3-ubyte").write_bytes(header + bytes([9] * 784))
        (raw / f"{prefix}-labels-idx1-ubyte").write_bytes(
            np.array([2049, 1], ">i4").tobytes() + b"\7"
        )
    image, label = load_dataset("fashion_mnist", "test")[0]
    assert image.shape == (3, 28, 28) and image.eq(9).all() and label == 7


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("x ({}).png", "x ({})_mask.png"),
        ("{}.jpg", "{}_mask_1.png"),
        ("{}.jpg", "mask-{}.png"),
        ("{}.jpg", "masks/{}.png"),
        ("images/{}.png", "masks/{}.png"),
    ],
)
def test_masks_beside_photos_are_not_photos(tmp_path, photo, mask):
    for i, name in enumerate(["mask", "mask", "no mask", "no mask"]):
        picture(tmp_path / name / photo.format(i % 2), i)
        picture(tmp_path / name / mask.format(i % 2), 9)
    wanted = [tmp_path / name / photo.format(i) for name in ["mask", "no mask"] for i in range(2)]
    assert load_dataset(tmp_path).sources == wanted


def test_folders_of_images_and_masks_are_not_classes(tmp_path):
    picture(tmp_path / "images/0.png"), picture(tmp_path / "masks/0.png")
    with pytest.raises(ValueError, match="Masks need a upernet"):
        load_dataset(tmp_path)


def test_an_image_folder_is_read_by_its_samples(photos):
    folder = torchvision.datasets.ImageFolder(photos)
    folder.samples = [(file, 1 - label) for file, label in folder.samples if label < 2]
    data = load_dataset(folder)
    assert list(data.labels) == [label for _, label in data] == [1] * 20 + [0] * 20


@pytest.fixture(scope="module")
def copies(tmp_path_factory):
    """Twelve different crops of a photo, each saved four ways."""
    root = tmp_path_factory.mktemp("copies")
    with Image.open(sample_picture("cat")) as cat:
        for i in range(12):
            part, stem = cat.crop((25 * i, 0, 25 * i + 160, 200)), root / "ab"[i % 2] / str(i)
            stem.parent.mkdir(exist_ok=True)
            part.save(f"{stem}-a.png"), part.save(f"{stem}-b.bmp"), part.save(f"{stem}-c.jpg")
            part.resize((80, 100)).save(f"{stem}-d.jpg", quality=85)
    return root


@pytest.mark.parametrize(
    "wrap", [str, torchvision.datasets.ImageFolder, lambda root: [*load_dataset(root)]]
)
def test_copies_fall_on_one_side(copies, wrap):
    names = [file.name.partition("-")[0] for file in load_dataset(copies).sources]
    parts = hold_out(load_dataset(wrap(copies)).labelled(), 0.3)
    training, held = ({names[i] for i in part.sources.indices} for part in parts)
    assert not training & held and all(set(part.labels) == {0, 1} for part in parts)


def test_among_very_many_pictures_equal_files_are_copies(photos, monkeypatch):
    monkeypatch.setattr(datasets, "_MOST_THUMBNAILS", 10)
    for file in [*photos.glob("*/*.png")]:
        shutil.copy(file, file.with_suffix(".copy.png"))
    training, held = (
        {f.read_bytes() for f in p.sources} for p in hold_out(load_dataset(photos), 0.2)
    )
    assert held and not training & held


def test_without_copies_the_split_is_the_plain_one_and_with_only_copies_there_is_none(photos):
    data = load_dataset(photos)
    assert [*hold_out(data, 0.2)[1].sources] == [*hold_out(data, 0.2, together=False)[1].sources]
    with pytest.raises(ValueError, match="all copies of one"):
        hold_out(load_dataset([data[0], data[59]] * 5).labelled(), 0.2)


class Varied:
    def __init__(self, draw, level=0.0):
        self.transforms, self.level = [draw], level

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return torch.full((3, 4, 4), self.level + self.transforms[0]() / 2), index


@pytest.mark.parametrize("kind", [random.Random, np.random.default_rng, np.random.RandomState])
def test_a_dataset_with_its_own_generator_is_compared_and_left_as_it_was(kind):
    first, same, other = (
        content_digest(load_dataset(Varied(kind().random, level)), resuming=True)
        for level in (0, 0, 0.1)
    )
    assert first == same != other
    content_digest(load_dataset(Varied(draw := kind(5).random)))
    assert draw() == kind(5).random()


def test_a_dataset_that_cannot_be_compared_resumes_only_on_the_users_word():
    data = Varied(random.SystemRandom().random)
    begun = content_digest(load_dataset(data))
    with pytest.raises(ValueError, match=r"dataset\.unchanged = True"):
        content_digest(load_dataset(data), resuming=True)
    data.unchanged = True
    assert content_digest(load_dataset(data), resuming=True) == begun


def test_a_cache_shrinks_only_as_far_as_it_is_told(copies):
    data = load_dataset(copies)
    assert data.cached(None)[0][0].equal(data[0][0]) and data.cached(80)[0][0].shape == (3, 100, 80)
