"""Folders at a time: `predict_many`, `embed`, the CSV file and a report's mistakes."""

import csv
import json
import pickle
import weakref

import pytest
import torch
from helpers import close
from PIL import Image
from torch import nn
from torch.utils.data import TensorDataset
from torchvision.datasets import ImageFolder

from saccade_nb import (
    ImageTask,
    Predictions,
    create_model,
    embed,
    evaluate,
    load_dataset,
    load_model,
    predict,
    predict_many,
    register_model,
    sample_picture,
)
from saccade_nb.cli import main

READINGS = [
    ("mambaeye_micro.imagenette", {"steps": 24, "seed": 5}),
    ("mambaeye_micro.imagenette", {"stop_at": 0.25, "size": "native"}),
    ("fovea_micro.imagenette", {"steps": 20}),
    ("fovea_micro.imagenette", {"stop_at": 0.5}),
    ("saccade_micro.flowers", {"steps": 4}),
    ("saccade_micro.flowers", {"stop_at": 0.6, "path": "random"}),
    ("globalmamba_micro.imagenette", {}),
    ("globalmamba_micro.imagenette", {"size": 60, "crop": 0}),
]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in" / "deeper").mkdir(parents=True)
    cat = Image.open(sample_picture("cat")).convert("RGB")
    for i, size in enumerate([(90, 60), (50, 120), (90, 60), (70, 70), (9, 30)]):
        cat.rotate(40 * i).resize(size).save(tmp_path / "in" / f"{'deeper/' * (i > 2)}{i}.png")
    (tmp_path / "in" / "1 broken.jpg").write_bytes(b"")
    (tmp_path / "in" / "notes.txt").write_text("no image")
    return tmp_path / "in"


def read(file):
    with file.open(encoding="utf-8-sig", newline="") as opened:
        return list(csv.DictReader(opened))


@pytest.mark.parametrize(("name", "options"), READINGS)
def test_each_row_is_what_predict_gives(folder, name, options):
    model = load_model(name)
    table = predict_many(model, folder, batch_size=3, **options)
    assert len(table) == 6 and [error is None for error in table.errors].count(False) == 1
    for file, label, probs, error in zip(table.files, table.labels, table.probs, table.errors):
        if "broken" in file:
            assert label is None and probs.isnan().all() and "not an image" in error
        else:
            close(probs, (one := predict(model, file, **options)).probs)
            assert label == one.label


@pytest.mark.parametrize(("name", "options"), [r for r in READINGS if "stop_at" not in r[1]])
def test_embeddings_are_what_the_head_reads(folder, name, options, caplog):
    model = load_model(name)
    vectors = embed(model, folder, batch_size=4, unreadable="zeros", **options)
    table = predict_many(model, folder, batch_size=4, **options)
    assert vectors.shape == (6, model.num_features) and "broken" in caplog.text
    good = vectors.any(1)
    assert vectors.isfinite().all()
    assert good.tolist() == [error is None for error in table.errors]
    head = model.classification_head if "eye" in name or "fovea" in name else model.head
    logits = head(vectors[good])[:, None]
    if name.startswith(("fovea", "saccade")):
        logits = model.task.calibrated(model, logits, options["steps"] - 1)
    close(logits[:, 0].softmax(1), table.probs[good])
    assert not any(part._forward_pre_hooks for part in model.modules())


def test_embedding_with_no_head_or_a_model_of_ones_own(folder):
    name, pictures = "globalmamba_micro.imagenette", [folder / "0.png"]
    close(embed(create_model(name, True, num_classes=0), pictures), embed(name, pictures))
    layers = [nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(12, 7), nn.Tanh()]
    register_model("pooled", lambda num_classes: nn.Sequential(*layers, nn.Linear(7, num_classes)))
    assert embed(create_model("pooled", num_classes=7), pictures).shape == (1, 7)


def test_a_task_with_its_own_predict_is_asked_for_each_picture(folder):
    class Mirrored(ImageTask):
        def predict(self, model, image, seed):
            return super().predict(model, image.flip(-1), seed)

    model = load_model("globalmamba_micro.imagenette")
    model.task, files = Mirrored(size=48), [folder / "0.png", folder / "1.png"]
    close(predict_many(model, files).probs, torch.stack([predict(model, f).probs for f in files]))


def test_any_iterable_will_do_and_its_pictures_are_let_go():
    alive = []

    def pictures():
        for _ in range(12):
            assert sum(each() is not None for each in alive) <= 2
            alive.append(weakref.ref(picture := torch.rand(3, 80, 80)))
            yield picture

    model = load_model("mambaeye_micro.fashion")
    assert predict_many(model, pictures(), steps=4).files == [None] * 12
    assert len(predict_many(model, torch.rand(3, 3, 9, 9), steps=4)) == 3
    assert len(predict_many(model, torch.rand(3, 9, 9), steps=4)) == 1
    assert predict_many(model, []).labels == [] and embed(model, []).shape == (0, 96)


def test_an_unreadable_picture_has_no_embedding(folder, eye):
    with pytest.raises(ValueError, match=r'1 broken\.jpg.*unreadable="zeros"'):
        embed(eye, folder)


@pytest.mark.parametrize("kind", [torch.clone, lambda x: x.permute(1, 2, 0).contiguous().numpy()])
def test_a_reused_buffer_gives_each_frame_its_own_answer(kind):
    model = load_model("saccade_micro.clutter")
    frames = [kind(torch.randint(60 * n, (3, 128, 128), dtype=torch.uint8)) for n in (1, 2, 4)]

    def decoded(buffer=kind(torch.zeros(3, 128, 128, dtype=torch.uint8))):  # noqa: B008
        for frame in frames:
            buffer[:] = frame
            yield buffer

    close(predict_many(model, decoded()).probs, predict_many(model, frames).probs)
    close(embed(model, decoded()), embed(model, frames))


class Watched(nn.Linear):
    """Counts the images that it is given, and is interrupted once that passes `limit`."""

    seen, limit = 0, 99

    def __init__(self, num_classes):
        super().__init__(3, num_classes)

    def forward(self, images):
        Watched.seen += len(images)
        if Watched.seen > Watched.limit:
            raise KeyboardInterrupt
        return super().forward(images.mean((2, 3)))


@pytest.fixture
def watched(monkeypatch):
    monkeypatch.setattr(Watched, "seen", 0)
    monkeypatch.setattr(Watched, "limit", 99)
    register_model("watched", Watched)
    return create_model("watched", num_classes=3)


@pytest.mark.parametrize("place", range(5))
def test_a_bad_picture_costs_one_row_wherever_it_falls(watched, place):
    class Fussy(ImageTask):
        def example(self, model, image, rng, training):
            if image.shape[1] == 1:
                raise ValueError("it is too flat")
            return super().example(model, image, rng, training)

    watched.task, good = Fussy(size=4), list(torch.rand(4, 3, 5, 5))
    for bad in [b"no image", "missing.png", torch.rand(3, 1, 5)]:
        table = predict_many(watched, [*good[:place], bad, *good[place:]], batch_size=2)
        assert [i for i, error in enumerate(table.errors) if error] == [place]
        close(table.probs[torch.arange(5) != place], predict_many(watched, good).probs)


def test_an_interrupted_folder_carries_on_from_its_rows(watched, folder, tmp_path):
    out, journal = tmp_path / "out.csv", tmp_path / "out.csv.unfinished"
    Watched.limit = 4
    with pytest.raises(KeyboardInterrupt):
        predict_many(watched, folder, batch_size=2, csv=out)
    assert not out.exists() and journal.read_text().count(".png") == 4
    with pytest.raises(FileExistsError, match="other settings"):
        predict_many(watched, folder, csv=out, size=32)
    with pytest.raises(FileExistsError, match="another model"):
        predict_many(create_model("watched", num_classes=3), folder, csv=out)

    journal.write_bytes(journal.read_bytes()[:-9])  # as a power cut leaves it
    Image.new("RGB", (8, 8), "red").save(folder / "0.png")
    Watched.seen, Watched.limit = 0, 99
    table = predict_many(watched, folder, batch_size=2, csv=out)
    assert Watched.seen == 3 and not journal.exists()  # the changed, the cut short and the last
    unbroken = predict_many(watched, folder)
    close(table.probs.nan_to_num(), unbroken.probs.nan_to_num())
    assert [(r["file"], r["label"] or None) for r in read(out)] == [*zip(table.files, table.labels)]


def test_a_corrected_table_is_replaced_only_on_request(watched, folder, tmp_path):
    table = predict_many(watched, folder, csv=(out := tmp_path / "out.csv"))
    original = table.to_csv(out).read_bytes()  # the same rows again lose nothing
    out.write_bytes(corrected := original.replace(b".png,", b".png,my ", 1))
    Watched.seen = 0
    for write in [lambda: table.to_csv(out), lambda: predict_many(watched, folder, csv=out)]:
        with pytest.raises(FileExistsError, match="overwrite=True"):
            write()
    assert out.read_bytes() == corrected and Watched.seen == 0
    predict_many(watched, folder, csv=out, overwrite=True)
    assert out.read_bytes() == original


def test_our_own_table_reads_back_as_labels(folder):
    names = ["1.5", "=high", "007"]
    files = [str(folder / f"{i}.png") for i in range(3)]
    probs = torch.cat([torch.eye(3), torch.full((1, 3), torch.nan)])
    errors = [None, None, None, "it is not an image"]
    table = Predictions([*files, str(folder / "1 broken.jpg")], probs, errors, names)
    data = load_dataset(table.to_csv(folder / "labels.csv"))
    assert [data.class_names[label] for label in data.labels] == names


def test_names_stay_text(tmp_path):
    kept = ["rose", "7", "a,b", 'say "é"', "may", "1.jpg", "<b>x"]
    guarded = ["=1+1", "+x", "-x", "@SUM(A1)", " =x", "007", "1-2", "1e5", "TRUE", "SEPT2", "1.10"]
    names = ["<b>x", *kept, *guarded]
    table = Predictions(names, torch.eye(len(names)), [None] * len(names), names)
    rows = read(table.to_csv(tmp_path / "out.csv"))[1:]
    for column in ["file", "label"]:
        assert [row[column] for row in rows] == kept + [f"'{name}" for name in guarded]
    assert "<b>" not in table._repr_html_()
    odd = Predictions(["\x1b[2J\udcff"], torch.ones(1, 1), [None], ["a\nb"])
    assert "\x1b" not in repr(odd) and read(odd.to_csv(tmp_path / "odd.csv"))[0]["label"] == r"a\nb"


def test_the_command_labels_a_folder(folder, capsys):
    out = folder / "labels.csv"
    command = ["predict", str(folder), "--model", "globalmamba_micro.imagenette"]
    assert main([*command, "--csv", str(out)]) == 1  # for the broken one
    rows, table = read(out), predict_many("globalmamba_micro.imagenette", folder)
    assert [(r["file"], r["label"] or None) for r in rows] == [*zip(table.files, table.labels)]
    assert "knows only 10 classes" in capsys.readouterr().err
    main([*command, "--json"])
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [line["label"] for line in lines] == [label for label in table.labels if label]

    out.write_text("file,label\n0.png,cat\n")
    assert main([*command, "--csv", str(out)]) == 1 and "cat" in out.read_text()
    assert "will not overwrite" in capsys.readouterr().err


def test_what_cannot_be_done_is_said_at_once(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    for sources, message in [(tmp_path / "empty", "no images"), (tmp_path / "typo", "no folder")]:
        with pytest.raises((ValueError, FileNotFoundError), match=message):
            predict_many(None, sources)
    with pytest.raises(ValueError, match="needs a classifier"):
        predict_many(create_model("upernet_vmamba_micro", num_classes=2), folder)


@pytest.mark.parametrize("opened", [str, ImageFolder])
def test_mistakes_are_the_surest_errors_with_their_files(tmp_path, opened):
    model, data = load_model("globalmamba_micro.imagenette"), load_dataset()
    for i in range(12):
        (place := tmp_path / model.class_ids[6 + i % 4]).mkdir(exist_ok=True)
        Image.fromarray(data.sources[i]).save(place / f"{i}.png")
    report, table = evaluate(model, opened(tmp_path), batch_size=5), predict_many(model, tmp_path)
    truth = [model.class_names[model.class_ids.index(f.split("/")[-2])] for f in table.files]
    rows = sorted(zip(table.confidence.tolist(), table.files, truth, table.labels), reverse=True)
    wrong, mistakes = [row for row in rows if row[2] != row[3]], report.mistakes(99)
    assert len(wrong) == round(12 * (1 - report.top1)) > 3
    assert [(m.file, m.label, m.predicted) for m in mistakes] == [row[1:] for row in wrong]
    assert [m.confidence for m in mistakes] == pytest.approx([row[0] for row in wrong], abs=1e-4)
    assert len(report.mistakes(3)) == 3 and report.mistakes(3)._repr_png_().startswith(b"\x89PNG")
    assert len(pickle.loads(pickle.dumps(report)).mistakes(99)) == len(wrong)


def test_mistakes_on_tensors_have_positions():
    data = TensorDataset(torch.zeros(2, 3, 8, 8), torch.tensor([0, 1]))
    mistakes = evaluate("mambaeye_micro.fashion", data, steps=4).mistakes()
    assert len(mistakes) >= 1 and mistakes[0].file is None and "image" in repr(mistakes)
