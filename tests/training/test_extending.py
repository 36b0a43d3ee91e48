"""Teachers, trained starting points, and users' own models and tasks."""

import sys
from dataclasses import dataclass

import pytest
import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from helpers import close, quick, same_weights
from PIL import Image
from torch import nn

from saccade_nb import (
    ImageTask,
    Recipe,
    create_model,
    evaluate,
    load_dataset,
    load_model,
    predict,
    register_model,
    sample_picture,
    save_model,
    train,
)
from saccade_nb.tasks.task import LazyBatch, _collate
from saccade_nb.training.batches import Examples, Order
from saccade_nb.training.runs import starting_model
from saccade_nb.training.teachers import soft_labels
from saccade_nb.zoo import registry

FASHION = "mambaeye_micro.fashion"


def table_for(folder, **settings):
    recipe, data = Recipe(**settings), load_dataset(folder)
    model = starting_model(recipe, data)
    return soft_labels(recipe, Examples(model, model.task, data), Accelerator(), 8, False).float()


def test_a_teacher_with_more_classes_in_another_order(photos):
    for old, new in {"$trousers$": "Trouser", "<b>sneaker": "Sneaker", "sac à main": "Bag"}.items():
        (photos / old).rename(photos / new)
    truth, table = (
        torch.eye(3).repeat_interleave(20, 0),
        table_for(photos, teacher=FASHION, distill=1),
    )
    close(table.sum(1), torch.ones(60), 2e-3)
    assert (table.argmax(1) == truth.argmax(1)).float().mean() > 0.9
    close(table_for(photos, teacher=FASHION, distill=0.25), truth.lerp(table, 0.25), 2e-3)
    assert table_for(photos, teacher=FASHION, distill=1, temperature=4).max() < table.max()
    assert quick(photos, distill=0.5, teacher=FASHION).losses != quick(photos).losses


@pytest.mark.full
def test_a_timm_teacher(tmp_path):
    for name, picture in {"n02124075": "cat", "espresso": "coffee"}.items():
        (tmp_path / name).mkdir()
        for turn in [0, 15]:
            Image.open(sample_picture(picture)).rotate(turn).save(tmp_path / name / f"{turn}.jpg")
    teacher = "timm/resnet18.a1_in1k"
    close(
        table_for(tmp_path, teacher=teacher, distill=1), torch.eye(2).repeat_interleave(2, 0), 0.05
    )
    soft = quick(tmp_path, teacher=teacher, distill=1, temperature=20)
    assert soft.losses != quick(tmp_path).losses


def test_a_teacher_that_cannot_teach_is_explained(photos, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"cannot teach this data: .*'\$trousers"):
        quick(photos, tmp_path / "run", distill=0.5, teacher=FASHION)
    with pytest.raises(ValueError, match="could not load the teacher 'no_such_net'"):
        quick(photos, tmp_path / "run", distill=0.5, teacher="no_such_net")
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ImportError, match="pip install timm"):
        quick(photos, tmp_path / "run", distill=0.5)
    assert not (tmp_path / "run").exists()


def test_init_keeps_the_head_only_for_the_same_classes(photos):
    source, recipe = load_model(FASHION), Recipe(init=FASHION)
    assert same_weights(starting_model(recipe, load_dataset()), source)
    model = starting_model(recipe, load_dataset(photos))
    assert same_weights(model.mamba2_net, source.mamba2_net) and model.task.size == 28
    assert model.classification_head[0].out_features == 3
    others = load_dataset()
    others = type(others)(others.sources, others.labels, list("abcdefghij"))
    assert not same_weights(
        starting_model(recipe, others).classification_head, source.classification_head
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [({"model": "vim_micro"}, "a mambaeye_micro"), ({"model_args.dim": 32}, "does not fit")],
)
def test_an_init_that_does_not_fit(photos, change, message):
    with pytest.raises(ValueError, match=message):
        starting_model(Recipe(init=FASHION).replace(**change), load_dataset(photos))


class Tiny(nn.Module):
    def __init__(self, num_classes, width=4, padding=0):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, width, 8, 8, padding), nn.BatchNorm2d(width))
        self.head = nn.Linear(width, num_classes)

    def forward_features(self, images):
        return self.body(images).relu().mean((2, 3))

    def forward(self, images):
        return self.head(self.forward_features(images))


def test_a_plain_module_trains_saves_and_reloads(photos, tmp_path):
    assert register_model(Tiny) is Tiny
    run = train(
        "Tiny", photos, tmp_path / "run", epochs=2, ema=0.5, model_args={"width": 6}, progress=False
    )
    loaded = load_model(run.folder)
    assert same_weights(loaded, run.model) and loaded.body[1].running_mean.abs().sum() > 0
    assert loaded.forward_features(torch.rand(2, 3, 16, 16)).shape == (2, 6)
    assert predict(loaded, sample_picture("cat")).label in loaded.class_names
    assert evaluate(run.folder, photos).images == 6
    tuned = starting_model(Recipe(model="Tiny", init=str(run.folder)), load_dataset())
    assert same_weights(tuned.body, loaded.body) and tuned.head.out_features == 10
    registry._REGISTERED.clear()
    with pytest.raises(ValueError, match="run the code that registers it"):
        load_model(run.folder)


def test_a_registered_variant_of_ours_keeps_its_own_arguments(tmp_path):
    @register_model("thin_eye")
    def thin_eye(num_classes=2, thinness=2):
        return create_model("mambaeye_micro", num_classes=num_classes, dim=64 // thinness)

    model = create_model("thin_eye", thinness=4)
    assert same_weights(load_model(save_model(model, tmp_path)), model)


def test_a_criterion_and_an_augmentation_each_replace_only_their_own_part():
    data, seen = load_dataset().subset(range(4)), []

    def criterion(logits, labels):
        seen.append((logits.shape, labels.tolist()))
        return logits.sum() * 0 + 7

    model = starting_model(Recipe(model="vim_micro", model_args={"depth": 1}), data)
    usual, upside_down, ours = (
        Examples(model, model.task.changed(flip=0, **part), data)[Order(range(4), 0)].batch
        for part in [{}, {"augmentation": lambda image: image.flip(1)}, {"criterion": criterion}]
    )
    assert upside_down["images"].equal(usual["images"].flip(2))
    assert ours["images"].equal(usual["images"])
    assert model.task.changed(criterion=criterion).loss(model, ours) == 7
    assert seen == [((4, 10), data.labels)]


def test_a_criterion_gets_every_step_beside_its_own_label():
    logits, labels = torch.randn(2, 3, 5), torch.tensor([4, 1])
    expected = -logits.log_softmax(-1)[[0, 1], :, labels].mean()
    close(ImageTask(criterion=nn.CrossEntropyLoss()).label_loss(logits, labels), expected)


def test_a_lazy_entry_is_made_only_for_whoever_reads_it():
    class Doubling(LazyBatch):
        def make(self, key):
            return {"twice": 2 * self["x"]}[key]

    examples = [Doubling(x=torch.tensor(x)) | {"labels": torch.tensor(0)} for x in (1, 2)]
    batch = send_to_device(_collate(examples), "cpu")
    assert "twice" not in batch and batch["twice"].tolist() == [2, 4]
    examples[1]["twice"] = torch.tensor(9)
    assert _collate(examples)["twice"].tolist() == [2, 9]


def test_only_a_predict_that_says_so_is_batched():
    @dataclass(frozen=True)
    class Averaging(ImageTask):
        def predict(self, model, image, seed):
            return super().predict(model, image.flip(-1), seed)

    assert ImageTask().predicts_in_batches and not Averaging().predicts_in_batches


def test_the_data_is_read_without_building_a_model(photos):
    built = []

    @register_model("counted", task=ImageTask(16))
    def counted(num_classes):
        built.append(num_classes)
        return Tiny(num_classes)

    built.clear()
    train("counted", photos, updates=1, progress=False)
    assert built == [3]


def test_mistakes_in_registering():
    with pytest.raises(ValueError, match="choose a new name"):
        register_model("mambaeye_tiny", Tiny)
    with pytest.raises(TypeError, match="num_classes"):
        register_model("bare", lambda: nn.Identity())
