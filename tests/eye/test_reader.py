"""Steering, branching and video with `Reader`, and paths of one's own."""

import pickle
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from helpers import close, quick
from torch import nn
from torch.utils._pytree import tree_leaves

from saccade_nb import (
    Reader,
    Recipe,
    create_model,
    evaluate,
    load_image,
    load_model,
    predict,
    predict_many,
    register_path,
    sample_picture,
    scan_path,
    train,
)
from saccade_nb.eye import GlimpseTask, MambaEye, paths
from saccade_nb.eye._base import Trail
from saccade_nb.eye.reading import along
from saccade_nb.eye.task import GlimpsingTask, close_up
from saccade_nb.inputs.images import read_pixels, stretch
from saccade_nb.ssm.streaming import CannotStream
from saccade_nb.tasks.task import _collate

CAT, COFFEE = sample_picture("cat"), sample_picture("coffee")
PLACES = [(40, 60), (150, 200), (299, 0), (100.5, 333.3), (20, 20)]


def looked(reader, places=PLACES):
    return torch.stack([reader.look(*place) for place in places])


@pytest.mark.parametrize("size", [None, 70, "native"])
@pytest.mark.parametrize(
    "name", ["mambaeye_micro.imagenette", "mambaeye_micro.fashion", "fovea_micro.imagenette"]
)
def test_along_the_same_glimpses_it_gives_what_predict_does(name, size):
    expected, reader = predict(name, CAT, steps=18, size=size), Reader(name, CAT, size=size)
    for step, box in enumerate(expected.boxes):
        level = (min(step, 1) if step % 8 == 0 else None) if name.startswith("fovea") else None
        close(reader.look(*(box[:2] + box[2:] / 2), level=level), expected.history[step], 1e-3)
    found = reader.result()
    assert (found.label, found.image_size, reader.steps) == (expected.label, (300, 451), 18)
    for part in ["history", "boxes", "preview", *(["patches"] if name.startswith("fovea") else [])]:
        close(getattr(found, part), getattr(expected, part), 1e-3)
    assert found._repr_png_().startswith(b"\x89PNG")


def test_a_glimpse_is_centred_where_it_was_asked_for(eye):
    picture, seen = torch.zeros(3, 64, 128), []
    picture[:, 16:32, 80:96] = 1
    eye.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0, -1].mean()))
    reader = Reader(eye, picture, size=64)
    looked(reader, [(24, 88), (24, 96), (24, 120)])
    assert seen == pytest.approx([1, 0.5, 0], abs=0.07)
    assert reader.result().boxes[0].tolist() == [16, 80, 16, 16]


def test_forks_go_their_own_ways_and_copy_no_tensor(eye):
    reader = Reader(eye, CAT)
    looked(reader, PLACES[:2])
    twin = reader.fork()
    assert all(value is vars(reader)[name] for name, value in vars(twin).items())
    twin.show(COFFEE)
    looked(twin, PLACES[3:]).zero_()
    reader.look(*PLACES[2]).zero_()
    looked(reader, PLACES[3:])
    close(reader.result().history, looked(Reader(eye, CAT)), 1e-6)
    assert (twin.steps, twin.result().image_size) == (4, tuple(load_image(COFFEE).shape[1:]))


def test_show_keeps_the_state_and_its_own_copy_of_the_frame(eye):
    frame = load_image(CAT)
    same, other, fresh = (Reader(eye, frame) for _ in range(3))
    for reader, picture in [(same, frame), (other, 1 - frame)]:
        looked(reader, PLACES[:2])
        reader.show(picture)
    frame.zero_()
    expected = looked(fresh)[2:]
    close(looked(same, PLACES[2:]), expected, 1e-6)
    assert (looked(other, PLACES[2:]) - expected).abs().max() > 0.01


class Louder(MambaEye):
    def forward(self, patches, moves, **cache):
        return 3 * super().forward(patches, moves, **cache)


class LouderAtOnce(MambaEye):
    def forward(self, patches, moves):
        return 3 * super().forward(patches, moves)


class OtherFeatures(MambaEye):
    def forward_features(self, patches, moves):
        return -super().forward_features(patches, moves)


STREAMING = [
    lambda eye: setattr(eye, "__class__", Louder),
    lambda eye: eye.register_forward_hook(lambda _, inputs, y: 3 * y),
    lambda eye: eye.mamba2_net.register_forward_hook(lambda _, inputs, y: y.flip(2)),
    lambda eye: eye.mamba2_net.layers[0].register_forward_hook(lambda _, inputs, y: -y),
    lambda eye: eye.mamba2_net.layers[0].mixer.register_forward_hook(lambda _, x, y: -9 * y),
]
AT_ONCE = [
    lambda eye: setattr(eye, "__class__", LouderAtOnce),
    lambda eye: setattr(eye, "__class__", OtherFeatures),
    lambda eye: eye.mamba2_net.set_submodule("layers.0.mixer", nn.Identity()),
    lambda eye: eye.set_submodule("mamba2_net", nn.Sequential(eye.mamba2_net, nn.Tanh())),
]


@pytest.mark.parametrize("change", STREAMING + AT_ONCE)
def test_reading_misses_no_change_to_the_model(eye, change):
    picture, pieces = torch.rand(3, 32, 32), []
    with eye.register_forward_pre_hook(lambda _, given: pieces.append(given)):
        before = predict(eye, picture, steps=600)
    assert [patches.shape[1] for patches, _ in pieces] == [512, 88]
    change(eye)
    expected = eye(*(torch.cat(part, 1) for part in zip(*pieces)))[0].softmax(-1)
    assert (expected - before.history)[:5].abs().max() > 1e-3
    close(predict(eye, picture, steps=600).history, expected, 1e-3)
    if change in STREAMING:
        close(looked(Reader(eye, picture), before.boxes[:5, :2] + 4), expected[:5], 1e-3)
    else:
        with pytest.raises(CannotStream, match="cache"):
            Reader(eye, picture).look(5, 5)


@pytest.mark.parametrize("name", ["mambaeye_micro", "fovea_micro", "saccade_micro"])
def test_a_late_look_takes_the_work_and_the_state_of_an_early_one(name):
    model = create_model(name, num_classes=3, dim=32, depth=1).eval()
    model.register_forward_hook(lambda *_: None)
    reader, place = Reader(model, CAT), [] if name == "saccade_micro" else [50, 50]

    def cost():
        with torch.profiler.profile(record_shapes=True) as record:
            reader.look(*place)
        held = [part.shape for part in tree_leaves(reader._stream) if torch.is_tensor(part)]
        return [(event.name, event.input_shapes) for event in record.events()], held

    looked(reader, [place] * 3)
    early = cost()
    looked(reader, [place] * 30)
    assert cost() == early


def test_a_trail_shares_its_past_and_can_be_copied_at_any_length():
    trail = Trail()
    for item in range(20_000):
        trail = trail.then(item)
    assert trail.then("next").earlier is trail
    assert list(pickle.loads(pickle.dumps(trail))) == list(range(20_000))


@pytest.mark.parametrize(
    "name", ["mambaeye_micro.imagenette", "fovea_micro.imagenette", "saccade_micro.imagenette"]
)
def test_every_way_to_read_stops_at_the_same_look(name):
    model = load_model(name)
    history = predict(model, CAT).history
    stop_at = float(history[:6].max()) - 1e-4
    taken = int((history.amax(1) >= stop_at).nonzero()[0]) + 1
    alone = predict(model, CAT, stop_at=stop_at)
    assert len(alone.history) == len(alone.boxes) == taken
    close(alone.probs, history[taken - 1])
    close(predict_many(model, [COFFEE, CAT], stop_at=stop_at).probs[1], alone.probs)
    task = model.task.changed(stop_at=stop_at)
    example = task._to_predict(model, read_pixels(CAT), 0) | {"labels": torch.tensor(0)}
    with torch.no_grad():
        assert task.score(model, _collate([example])).taken == taken


@pytest.mark.parametrize("name", ["mambaeye_micro", "fovea_micro", "saccade_micro"])
def test_a_criterion_is_given_every_step(name):
    model = create_model(name, num_classes=3, dim=32, depth=1)
    no_policy = {"policy_weight": 0.0} if name == "saccade_micro" else {}
    task = model.task.changed(
        train_steps=4, criterion=lambda logits, y: 0 * logits.sum() + len(y), **no_policy
    )
    rng, picture = np.random.default_rng(0), torch.rand(3, 40, 40)
    batch = _collate([task.labelled(model, picture, 1, rng, True) for _ in range(3)])
    assert task.loss(model, batch) == 12


def test_predict_goes_by_a_subclasss_verdicts(eye):
    class Sharper(GlimpseTask):
        def verdicts(self, model, batch):
            return (2 * logits for logits in super().verdicts(model, batch))

    before = predict(eye, CAT).history
    eye.task = Sharper(**vars(eye.task))
    close(predict(eye, CAT).history, (2 * before.log()).softmax(-1))


@dataclass(frozen=True)
class Corners(GlimpsingTask):
    """A way of looking that the library does not have."""

    stop_at: float | None = None

    def view(self, model, image):
        return stretch(image, 16, 16)

    def example(self, model, image, rng, training):
        return {"images": self.view(model, image), "sizes": torch.tensor([16, 16])}

    def route(self, model, batch):
        path = torch.tensor([[0, 0], [0, 8], [8, 8], [8, 0]]).expand(len(batch["sizes"]), -1, -1)
        return along(model, batch["images"], path, batch["sizes"]), 4

    def look(self, *arguments):
        return close_up(*arguments)


def test_a_new_way_of_looking_is_one_class(eye, photos):
    eye.task = Corners()
    result, reader = predict(eye, CAT), Reader(eye, CAT)
    close(looked(reader, result.boxes[:, :2] + result.boxes[:, 2:] / 2), result.history)
    assert result.boxes[2].tolist() == [150, 225.5, 150, 225.5]
    assert evaluate(eye, photos).glimpses == 4 and evaluate(eye, photos, stop_at=0.0).glimpses == 1


def test_mistakes_are_named(eye):
    reader = Reader(eye, CAT)
    for call, message in [
        (reader.result, "before the first glimpse"),
        (lambda: reader.look(301, 5), "row is 301.0, but must be from 0 to 300"),
        (lambda: reader.look(5, float("nan")), "col is nan"),
        (lambda: reader.look(5, 5, level=1), r"level is 1, but must be in \[0\]"),
        (lambda: reader.show(b"no image"), "not an image"),
        (lambda: Reader("globalmamba_micro.imagenette", CAT), "takes glimpses"),
        (lambda: Reader(eye, CAT, steps=5), "you choose each glimpse"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    close(looked(reader), looked(Reader(eye, CAT)), 0)


def slope(height, width, patch_size, steps, seed):
    return torch.arange(steps)[:, None].expand(-1, 2) % max(1, min(height, width) - patch_size)


def test_a_registered_path_works_in_recipes_and_saved_models(photos, tmp_path, monkeypatch):
    monkeypatch.setattr(paths, "_REGISTERED", {})
    register_path("slope", slope)
    assert torch.equal(scan_path("slope", 40, 40, 8, 5), slope(40, 40, 8, 5, 0))
    run = quick(photos, tmp_path / "run", workers=1, **{"task.path": "slope"})
    assert train(Recipe.load(run.folder / "recipe.toml"), out=run.folder).losses == run.losses
    assert run.losses == quick(photos, **{"task.path": slope}).losses
    loaded = load_model(run.folder)
    assert torch.equal(predict(loaded, CAT).history, predict(loaded, CAT, path=slope).history)
    assert evaluate(loaded, photos, path="slope", seen=True).images == 60
    paths._REGISTERED.clear()
    with pytest.raises(ValueError, match=r"unknown path 'slope'.*call register_path"):
        load_model(run.folder)
    with pytest.raises(ValueError, match="choose a new name"):
        register_path("golden", slope)
    with pytest.raises(TypeError, match="a function"):
        register_path("slope", [[0, 0]])
