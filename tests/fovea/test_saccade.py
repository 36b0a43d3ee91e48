"""The model that chooses its looks: what it may see, what it learns, and every way to use it."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import close
from torch import nn

from saccade_nb import (
    Reader,
    Recipe,
    create_model,
    evaluate,
    export_onnx,
    load_dataset,
    load_model,
    predict,
    sample_picture,
    sweep,
    train,
)
from saccade_nb._util.seeding import seeded
from saccade_nb.explore import watch
from saccade_nb.eye.reading import Stream
from saccade_nb.fovea import rollout
from saccade_nb.fovea.policy import policy_gradient_loss
from saccade_nb.fovea.rollout import draw, looks_at
from saccade_nb.fovea.windows import Retina
from saccade_nb.inputs.images import DATA
from saccade_nb.ssm.streaming import CannotStream
from saccade_nb.tasks.task import _collate

SHIPPED = ["saccade_micro.clutter", "saccade_micro.flowers", "saccade_micro.imagenette"]
FLOWERS, PHOTO = "saccade_micro.flowers", sample_picture("sunflower")


def small(**overrides):
    """Untrained, but with a policy that has opinions."""
    torch.manual_seed(0)
    sizes = {"dim": 16, "depth": 2, "headdim": 8, "width": 4, "patch_size": 16, "img_size": 64}
    model = create_model(
        "saccade_micro", num_classes=3, **sizes | {"windows": [32, 16]} | overrides
    )
    for layer in (model.policy_head, model.encoder.salience):
        nn.init.normal_(layer.weight, std=0.1)
    return model.eval()


def batch_for(model, task, count=6):
    rngs = (np.random.default_rng(i) for i in range(count))
    images = torch.rand(count, 3, 50, 70, generator=torch.Generator().manual_seed(1))
    return _collate([task.labelled(model, x, 1, rng, True) for x, rng in zip(images, rngs)])


@pytest.mark.parametrize("name", SHIPPED)
@pytest.mark.parametrize("path", ["learned", "random"])
def test_pixels_that_it_has_not_paid_for_change_nothing(name, path):
    model = load_model(name)
    size, block = model.img_size, model.img_size // model.patch_size
    image = 0.25 + torch.rand(3, size, size, generator=torch.Generator().manual_seed(0)) / 2
    result = predict(model, image, steps=3, path=path)
    paid = torch.zeros(size, size)
    for top, left, height, width in result.boxes[1:].round().long().tolist():
        paid[top : top + height, left : left + width] = 1
    # Everywhere else, change each pixel and keep the mean of each block, which the glance saw.
    noise = torch.rand(3, size, size) / 4
    noise -= F.interpolate(F.avg_pool2d(noise, block)[None], size)[0]
    free = F.interpolate(1 - F.max_pool2d(paid[None, None], block), size)[0]
    assert free.mean() > 0.15
    other = predict(model, image + noise * free, steps=3, path=path)
    assert other.boxes.equal(result.boxes)
    close(other.history, result.history)
    looked_at = predict(model, image + noise * (1 - free), steps=3, path=path)
    assert not torch.allclose(looked_at.history[1:], result.history[1:], atol=1e-4)


def test_a_window_is_its_pixels_averaged():
    model, views = create_model("saccade_micro"), torch.rand(2, 3, 160, 160)
    places = torch.cat([model.places, torch.tensor([[0, 0, 160]])])
    patches = Retina(views, 32, model.sides).cut(torch.ones(len(places)).long(), places)
    for patch, (top, left, side) in zip(patches, places.tolist()):
        window = views[1, :, top : top + side, left : left + side]
        close(patch, F.avg_pool2d(window, side // 32).flatten())


def test_stepping_gives_what_the_parallel_form_does():
    model = small()
    retina, which = Retina(torch.rand(2, 3, 64, 64), 16, model.sides), torch.arange(2)
    path = torch.tensor([[-1, 5, 30, -1, 2], [3, -1, 9, 9, 4]])
    stream, logits, scores = Stream(model.step), [], []
    for choices in path.split(1, dim=1):
        stream = stream.feed(looks_at(model, retina, which, choices, stream.last))
        logits.append(stream.logits), scores.append(model.policy(stream.state))
    looks = looks_at(model, retina, which, path)
    assert looks.visits.equal(stream.last.visits) and looks.visits[1, 9] == 2
    close(model(looks.patches, looks.moves), torch.cat(logits, 1))
    close(model.scores(model.step(looks.patches, looks.moves)[1]), torch.stack(scores, 1))


def test_looks_are_drawn_with_their_probabilities():
    chances = torch.tensor([[0.2, 0.0, 0.5, 0.3, 0.0]])
    drawn = draw(chances.log(), torch.linspace(0, 1 - 1e-7, 1000)[None])
    close(drawn[0].bincount(minlength=5) / 1000, chances[0], 0.01)


def test_the_policy_gradient_is_that_of_the_expected_reward():
    scores, rewards = torch.tensor([0.3, -1.0, 0.8], requires_grad=True), torch.tensor([1.0, 4, 2])
    pairs = torch.cartesian_prod(torch.arange(3), torch.arange(3))
    chances = scores.softmax(0).detach()[pairs].prod(1)
    mean = sum(
        p * policy_gradient_loss(scores, pair, rewards[pair]) for p, pair in zip(chances, pairs)
    )
    (ours,) = torch.autograd.grad(mean, scores)
    (exact,) = torch.autograd.grad(scores.softmax(0) @ rewards, scores)
    close(ours, -exact / 2)  # a mean of k tries that includes the try itself leaves (k - 1) / k


@pytest.mark.parametrize("explore", [0.0, 0.5, 1.0])
def test_a_batch_in_two_halves_has_the_same_loss_and_every_weight_a_gradient(explore):
    model = small()
    task = model.task.changed(explore=explore, train_steps=4)
    batch = batch_for(model, task)
    halves = [{k: v[part] for k, v in batch.items()} for part in (slice(3), slice(3, 6))]
    loss = task.loss(model, batch)
    close(loss, sum(task.loss(model, half) for half in halves) / 2)
    loss.backward()
    idle = {name.split(".")[-2] for name, w in model.named_parameters() if not w.grad.any()}
    assert idle == ({"policy_head", "salience"} if explore == 1 else set())


def test_branching_every_row_as_on_a_gpu_changes_no_loss_or_gradient(monkeypatch):
    model, found = small(), []
    task = model.task.changed(train_steps=4)
    batch = batch_for(model, task)
    assert 0 < batch["explores"].sum() < 6
    for rows in [rollout._rows_to_branch, lambda explores: torch.arange(len(explores))]:
        monkeypatch.setattr(rollout, "_rows_to_branch", rows)
        loss = task.loss(model, batch)
        found.append([loss, *torch.autograd.grad(loss, list(model.parameters()))])
    for ours, expected in zip(*found):
        close(ours, expected, 1e-3)


def test_the_policy_trains_under_checkpointing_and_bfloat16():
    model = small()
    task, weights = model.task.changed(train_steps=4), list(model.parameters())
    batch = batch_for(model, task)
    plain = torch.autograd.grad(task.loss(model, batch), weights)
    model.set_grad_checkpointing()
    for ours, expected in zip(torch.autograd.grad(task.loss(model, batch), weights), plain):
        close(ours, expected)
    with torch.autocast("cpu", torch.bfloat16):
        loss = task.loss(model, batch)
    assert all(each.isfinite().all() and each.any() for each in torch.autograd.grad(loss, weights))


def test_training_teaches_a_policy_where_the_label_is(tmp_path):
    def picture(label, mark):  # stripes that the glance averages to grey, always in one corner
        image = torch.full((3, 32, 32), 0.5)
        stripes = (torch.arange(8) % 2).float().expand(8, 8)
        image[:, 24:, :8] = stripes.T if label else stripes
        image[:, 0, 0] = mark  # so that no image is a copy of another
        return image, label

    data = [picture(i % 2, i // 2 / 16) for i in range(32)]
    sizes = {"dim": 16, "depth": 1, "headdim": 8, "width": 4, "patch_size": 16, "img_size": 32}
    task = {"steps": 2, "train_steps": 2, "min_area": 1.0, "flip": 0.0, "explore": 0.0}
    recipe = Recipe(
        model="saccade_micro",
        epochs=60,
        validate_every=60,
        model_args=sizes | {"windows": [16]},
        task=task,
    )
    model = train(recipe, data, tmp_path, progress=False).model
    assert [evaluate(model, data, steps=n, seen=True).top1 for n in (1, 2)] == [0.5, 1]
    assert predict(model, data[0][0]).boxes[1].tolist() == [16, 0, 16, 16]


@pytest.mark.parametrize("hooked", [False, True])
def test_a_reader_that_lets_it_choose_gives_what_predict_does(hooked):
    model = load_model(FLOWERS)
    expected = predict(model, PHOTO)
    if hooked:
        model.stack.register_forward_hook(lambda *_: None)
    reader = Reader(model, PHOTO)
    for _ in range(8):
        reader.look()
    close(reader.result().boxes, expected.boxes)
    close(reader.result().history, expected.history)
    close(predict(model, PHOTO).history, expected.history)
    assert len(expected.boxes.unique(dim=0)) == 8


def test_a_hook_on_the_model_reaches_its_answers():
    model = small()
    model.register_forward_hook(lambda _, inputs, logits: logits + torch.tensor([0, 0, 50.0]))
    assert predict(model, PHOTO).history[:, 2].min() > 0.99
    task = model.task.changed(train_steps=3, entropy=0.0, policy_weight=0.0)
    for explore in (0.0, 1.0):
        changed = task.changed(explore=explore)
        assert changed.loss(model, batch_for(model, changed)) > 45


def test_a_reader_can_be_steered_and_asked():
    reader = Reader(FLOWERS, PHOTO)
    assert reader.choices().boxes.tolist() == [[0, 0, 343, 500]]
    reader.look()
    boxes, levels, probs = reader.choices()
    best, twin = probs.argmax(), reader.fork()
    row, col = boxes[best, :2] + boxes[best, 2:] / 2
    close(twin.look(row, col, level=int(levels[best])), reader.look())
    assert reader.choices().probs[best] == 0 and abs(probs.sum() - 1) < 1e-5
    reader.look(0, 500)
    close(reader.result().boxes[-1], torch.tensor([0, 300, 343 * 0.4, 200]))
    reader.show(sample_picture("daisy"))
    assert len(reader.choices().probs) == 1  # a new image starts with a glance
    with pytest.raises(ValueError, match="needs both"):
        reader.look(3)
    with pytest.raises(ValueError, match="does not choose"):
        Reader("mambaeye_micro.fashion", PHOTO).look()


def test_it_stops_when_confident_and_can_read_for_longer_than_it_has_places():
    history = predict(FLOWERS, PHOTO).history
    threshold = float(history[:3].max()) - 1e-5
    stopped = predict(FLOWERS, PHOTO, stop_at=threshold).history
    assert len(stopped) == history[:3].amax(1).argmax() + 1
    boxes = predict(small(), PHOTO, steps=1 + 2 * len(small().places)).boxes
    assert set(boxes[1:].unique(dim=0, return_counts=True)[1].tolist()) == {2}


def test_random_looks_follow_the_seed_and_learned_ones_do_not():
    def boxes(**options):
        return predict(FLOWERS, PHOTO, **options).boxes

    assert boxes(seed=1).equal(boxes(seed=2))
    assert not boxes(seed=1, path="random").equal(boxes(seed=2, path="random"))
    with pytest.raises(ValueError, match="learned"):
        boxes(path="raster")


def test_a_layer_that_cannot_stream_reads_a_random_path_and_says_why_not_a_learned_one():
    model = small(mixer=lambda dim: nn.Linear(dim, dim))
    assert predict(model, PHOTO, steps=11, path="random").history.shape == (11, 3)
    with pytest.raises(CannotStream, match="Linear cannot stream"):
        predict(model, PHOTO, steps=3)


def test_in_a_video_the_looks_follow_the_item():
    model, items = load_model("saccade_micro.clutter"), load_dataset("fashion_mini", "test")
    hits = 0
    for item in range(4):
        here, there = torch.zeros(2, 3, 128, 128, dtype=torch.uint8)
        here[:, 10:38, 10:38] = there[:, 90:118, 90:118] = items[item][0]
        reader = Reader(model, here)
        for _ in range(5):
            reader.look(), reader.look(), reader.show(here)
        reader.show(there)
        reader.look(20, 20)  # a look of our own is no reason to go by the last frame's glance
        assert reader.choices().boxes.tolist() == [[0, 0, 128, 128]]
        for _ in range(4):
            reader.look()
        hits += int((reader.result().boxes[-3:, :2] > 70).all(1).sum())
    assert hits >= 9


def test_a_sweep_compares_its_two_paths():
    data = load_dataset("fashion_clutter", "test").subset(range(8))
    found = sweep("saccade_micro.clutter", data, paths=["learned", "random"], progress=False)
    assert [row["path"] for row in found.rows()] == ["learned", "random"]


@pytest.mark.parametrize(
    "wrong",
    [{"patch_size": 20}, {"windows": []}, {"windows": [64, 96]}, {"windows": [50]}],
    ids=str,
)
def test_sizes_that_do_not_fit_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        create_model("saccade_micro", **wrong)


def test_the_onnx_file_chooses_the_same_looks(tmp_path):
    import onnxruntime

    model = small()
    session = onnxruntime.InferenceSession(export_onnx(model, tmp_path / "step.onnx"))
    about = json.loads(session.get_modelmeta().custom_metadata_map["preprocessing"])
    assert about["places"] == model.places.tolist() and about["img_size"] == 64
    state = {i.name: np.zeros([1, *i.shape[1:]], "f") for i in session.get_inputs()[2:]}
    ours = None
    for side in [1.0, 0.5, 0.25]:
        patch, move = torch.rand(1, 3 * 16**2), torch.tensor([[0.5, 0.4, side, 0.1, 0]])
        inputs = {"patches": patch.numpy(), "moves": move.numpy()} | state
        logits, *after, policy = session.run(None, inputs)
        state = dict(zip(state, after))
        expected, ours = model.step(patch[:, None], move[:, None], ours)
        close(torch.from_numpy(logits), expected[:, 0])
        close(torch.from_numpy(policy), model.policy(ours))


def test_the_widget_offers_only_paths_that_apply_and_credits_the_photo():
    widget = watch(model=FLOWERS)
    menus = widget.menus
    assert menus["path"].options == ("default", "random") and "Feller" in widget.classes.value
    menus["model"].value = "mambaeye_micro.fashion"
    menus["path"].value = "raster"
    menus["model"].value = FLOWERS
    assert menus["path"].value == "default" and widget.message.value == ""
    assert widget.result.boxes.equal(predict(FLOWERS, PHOTO).boxes)


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_is_small(name):
    assert sum(file.stat().st_size for file in (DATA / "models" / name).iterdir()) <= 5e6


def test_the_policy_finds_the_item_and_random_looks_do_not():
    data = load_dataset("fashion_clutter", "test").subset(range(300))
    assert evaluate("saccade_micro.clutter", data).top1 > 0.7
    assert evaluate("saccade_micro.clutter", data, path="random").top1 < 0.45


def test_the_flower_model_knows_the_sample_photos():
    names = json.loads((DATA / "picture_credits.json").read_text("utf-8"))
    del names["scene"]
    wrong = [n for n in names if not predict(FLOWERS, sample_picture(n)).label.startswith(n)]
    assert wrong == ["rose"]  # as the model card says


def test_clutter_is_fresh_in_training_and_fixed_in_the_test():
    fresh, fixed = load_dataset("fashion_clutter"), load_dataset("fashion_clutter", "test")
    assert not fresh[0][0].equal(fresh[0][0]) and fixed[5][0].equal(fixed[5][0])
    with seeded(3):
        first = fresh[0][0]
    with seeded(3):
        assert fresh[0][0].equal(first)
    (canvas, label), (item, same) = fixed[5], load_dataset("fashion_mini", "test")[5]
    windows = canvas[0].unfold(0, 28, 1).unfold(1, 28, 1)
    assert canvas.shape == (3, 128, 128) and label == same
    assert (windows >= item[0]).flatten(2).all(2).any()  # the whole item is there, under any scraps


def test_every_flower_photo_has_its_credit():
    root = DATA / "flowers_mini"
    lines = (root / "LICENSE.txt").read_text("utf-8").splitlines()
    credited = {root / line.split()[0] for line in lines if " CC-BY " in line}
    parts = [load_dataset("flowers_mini", split) for split in ("train", "test")]
    assert [len(part) for part in parts] == [400, 100]
    assert credited == {file for part in parts for file in part.sources}
