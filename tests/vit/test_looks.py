"""The model that takes looks: its policy, its state, and every way in to it."""

import json

import numpy as np
import pytest
import torch
from helpers import close, same_weights
from safetensors.torch import load_file
from torch.utils._pytree import tree_leaves

import saccade_nb as nb
from saccade_nb.cli import main
from saccade_nb.eye.paths import PATHS
from saccade_nb.inputs.images import DATA
from saccade_nb.inputs.regions import Regions
from saccade_nb.vit.finder import Belief, iou, next_looks, revised
from saccade_nb.vit.looks_task import centred
from saccade_nb.vit.looks_training import train_looks

NAME, SCENE, CUP = "saccade_tiny.imagenet", *map(nb.sample_picture, ["scene", "coffee"])
CATS = ["tabby", "tiger cat", "Egyptian cat"]
SMALL = {"dim": 32, "depth": 3, "heads": 2, "img_size": 64, "look": 32}


@pytest.fixture(scope="module")
def model():
    return nb.load_model(NAME)


@pytest.fixture
def small():
    return nb.create_model("saccade_tiny", num_classes=5, **SMALL).eval()


def test_it_finds_the_cat_that_a_whole_read_misses_and_is_unsure_until_then(model):
    result = nb.predict(None, SCENE, steps=6)
    assert result.label in CATS and nb.predict(None, SCENE, crop=0).label not in CATS
    assert result.history[0].max() < 0.1 and len(result.history) == 6
    assert (result.boxes[:, 2] == result.boxes[:, 3]).all()  # nothing is stretched
    assert result.boxes[1:, 2].max() < 0.45 * max(result.image_size)
    sure = nb.predict(model, SCENE, stop_at=float(result.history[2].max()) - 1e-4)
    assert len(sure.history) <= 3 and nb.predict(model, CUP).label in ["espresso", "cup"]


def test_its_file_has_only_its_own_weights_and_a_saved_copy_has_all(model, tmp_path):
    own = load_file(DATA / "models" / NAME / "model.safetensors")
    assert sum(w.numel() for w in own.values()) < 700_000 and "head.weight" not in own
    converted = nb.load_model("vitmamba_tiny.imagenet")
    assert model.vit.blocks[5].mlp[0].weight.equal(converted.blocks[5].mlp[0].weight)
    assert same_weights(nb.load_model(nb.save_model(model, tmp_path)), model)


def test_it_uses_no_pixel_that_it_has_not_paid_for(model):
    """Once it has had its glance, all that lies outside its looks can be noise."""
    image, asked = nb.load_image(SCENE), []

    class AfterTheGlance(Regions):
        lazy = True

        def region(self, box, rows, cols):
            asked.append(rows * cols)
            source = Regions(image) if box == [0, 0, *image.shape[1:]] else super()
            return source.region(box, rows, cols)

    result, unseen = nb.predict(model, image), torch.ones(image.shape[1:], dtype=torch.bool)
    for top, left, side, _ in result.boxes[1:].long().tolist():
        unseen[top : top + side + 2, left : left + side + 2] = False
    noise = torch.rand_like(image)
    assert unseen.float().mean() > 0.7
    assert nb.predict(model, AfterTheGlance(noise.where(unseen, image))).history.equal(
        result.history
    )
    assert len(asked) == 6 and max(asked) <= 128**2
    assert nb.predict(model, AfterTheGlance(image.where(unseen, noise))).label not in CATS


def said(*guesses):
    """A finder's output that has these (cell, probability, box), and the rest for nowhere."""
    probs, boxes = torch.full((1, 197), 1e-9), torch.ones(1, 196, 4)
    for cell, p, box in guesses:
        probs[0, cell], boxes[0, cell] = p, torch.tensor(box)
    probs[0, -1] = 1 - probs.sum()
    return probs.log(), boxes


def test_a_wrong_guess_costs_one_look_and_a_right_one_is_read_part_by_part():
    wrong, right, exact = [-0.3, -0.3, 0.2, 0.2], [0.3, 0.2, 0.3, 0.3], [0.32, 0.2, 0.28, 0.28]
    belief, square, squares = Belief.empty(torch.zeros(1)), torch.tensor([0, 0, 1.0]), []
    sightings = [[(15, 0.6, wrong), (180, 0.3, right)], [], [(90, 0.99, exact)], [], []]
    for seen in sightings:
        belief = revised(belief, *said(*seen), torch.cat([square, torch.ones(2)])[None])
        squares.append(square := next_looks(belief)[0, belief.probs.argmax()])
    expected = [[-0.3, -0.3, 0.25], [0.3, 0.2, 0.375], [0.32, 0.2, 0.168], [0.2633, 0.1433, 0.154]]
    close(torch.stack(squares[:4]), torch.tensor(expected))
    assert squares[4][0] > 0.32


def test_labels_train_every_weight_but_the_finders(small):
    for weight in small.parameters():
        weight.data += 0.02 * torch.randn_like(weight)
    small.finder.nowhere.bias.data += 20
    small.task.loss(small, {
        "images": torch.rand(2, 3, 50, 70), "sizes": torch.tensor([[50, 70], [40, 40]]),
        "labels": torch.tensor([0, 3]),
    }).backward()  # fmt: skip
    for name, weight in small.named_parameters():
        assert weight.grad is None if name.startswith("finder") else weight.grad.any(), name


def test_the_state_keeps_its_size_and_a_stream_is_one_call(small):
    patches, moves = torch.rand(2, 9, 3 * 32**2), torch.rand(2, 9, 5) / 2 + 0.1
    state, outputs, sizes = None, [], set()
    for t in range(9):
        logits, state = small.step(patches[:, t : t + 1], moves[:, t : t + 1], state)
        outputs.append(logits), sizes.add(sum(part.numel() for part in tree_leaves(state)))
    close(torch.cat(outputs, 1), small(patches, moves))
    close(small(patches[1:], moves[1:]), small(patches, moves)[1:])
    assert len(sizes) == 1


@pytest.mark.parametrize("path", PATHS)
def test_a_scan_path_follows_the_glance(small, path):
    result = nb.predict(small, torch.rand(3, 200, 300), path=path, size=150, steps=5, seed=3)
    corners = nb.scan_path(
        path, 100, 150, 32, 4, seed=int(np.random.default_rng(3).integers(2**62))
    )
    close(result.boxes[0], torch.tensor([-50, 0, 300, 300]))
    close(result.boxes[1:], torch.cat([2 * corners, torch.full((4, 2), 64)], 1))


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (700, 3)])
def test_any_shape_gives_an_answer(small, shape):
    for options in [{}, {"path": "raster"}, {"size": "native"}]:
        assert nb.predict(small, torch.rand(3, *shape), **options).history.isfinite().all()


def test_a_reader_takes_its_own_looks_or_yours(model):
    reader, expected = nb.Reader(None, SCENE), nb.predict(model, SCENE, steps=3)
    for box in expected.boxes:
        boxes, _, probs = reader.choices()
        close(boxes[probs.argmax()], box)
        reader.look()
    close(reader.result().history, expected.history)
    reader.show(torch.rand(3, 100, 400))
    reader.look(), reader.look(50, 300, level=2)
    close(reader.result().boxes[-2:], torch.tensor([[-150, 0, 400, 400], [35, 285, 30, 30]]))


def test_batches_of_mixed_sizes_give_what_predict_does(model):
    table = nb.predict_many(None, [SCENE, CUP, nb.sample_picture("bag")], steps=4, progress=False)
    for probs, file in zip(table.probs, table.files):
        close(probs, nb.predict(model, file, steps=4).probs, 1e-3)
    vector = nb.embed(model, SCENE, steps=4)
    close((model.head(vector) / model.temperatures[2]).softmax(-1)[0], table.probs[0], 1e-3)


def test_scenes_are_repeatable_hold_their_photo_and_keep_a_split_apart(model):
    data, photos = nb.load_dataset("scenes", "test"), nb.load_dataset("flowers_mini", "test")
    assert data.labels == photos.labels and data[7][0].equal(nb.scenes("flowers_mini")[7][0])
    fresh = nb.load_dataset("scenes:flowers_mini")
    assert fresh[7][0].shape != fresh[7][0].shape and len(fresh) == 400
    found = []
    for scene in map(data.sources.scene, range(0, 100, 10)):
        (top, left, height, width), sizes = scene.boxes[0], torch.tensor(scene.image.shape[1:])
        assert 0.245 < (height * width / sizes.prod()).sqrt() < 0.34
        assert scene.boxes[1:, 2:].prod(1).max() < height * width
        assert not scene.image[:, top : top + height, left : left + width].equal(
            scene.backdrop[:, top : top + height, left : left + width]
        )
        look = nb.predict(model, scene.image, steps=3).boxes[-1]
        found.append(iou(centred(look, sizes), centred(scene.boxes[0], sizes)) > 0.3)
    assert sum(found) >= 8
    assert len(data.subset([3, 4, 5]).sources.photos) == 3
    with pytest.raises(ValueError, match="blur"):
        nb.scenes("flowers_mini", blur=-1)


def test_it_trains_sweeps_and_scores_on_a_users_folder(photos, tmp_path):
    model_args, task = SMALL, {"steps": 3, "train_steps": 2}
    recipe = nb.Recipe(model="saccade_tiny", epochs=1, model_args=model_args, task=task)
    run = nb.train(recipe, photos, tmp_path / "run", progress=False)
    assert nb.evaluate(tmp_path / "run", progress=False).top1 == run.metrics[-1]["top1"]
    table = nb.sweep(run.model, photos, [48, 96], ["learned", "snake"], progress=False)
    assert table.top1.shape == (2, 2) and len(table.reports[0][0].by_step) == 3


@pytest.mark.full
def test_fine_tuning_finds_flowers_in_scenes(tmp_path):
    photos = nb.load_dataset("flowers_mini", "test")
    run = nb.train("saccade_tiny", nb.scenes(photos), tmp_path, progress=False, holdout=0.3)
    assert run.metrics[-1]["top1"] > 0.6


def test_teaching_looks_changes_only_the_small_weights(photos, tmp_path):
    small = {key: value for key, value in SMALL.items() if key != "look"}
    converted = nb.create_model("vitmamba_micro", num_classes=5, patch_size=16, **small).eval()
    quick = {"updates": 2, "batch_size": 2, "task": {"steps": 2, "train_steps": 2}}
    model = train_looks(converted, photos, tmp_path, progress=False, **quick)
    before, after = converted.blocks[0], model.vit.blocks[0]
    assert after.mixer.qkv.weight.equal(before.mixer.qkv.weight)
    assert model.head.weight.equal(converted.head.weight)
    assert not after.mixer.W.equal(before.mixer.W) and model.where.weight.any()
    assert same_weights(nb.load_model(tmp_path / "sharper"), model)


@pytest.mark.full
def test_an_onnx_step_gives_the_answer_and_the_next_look(small, tmp_path):
    from onnxruntime import InferenceSession

    session = InferenceSession(nb.export_onnx(small, tmp_path / "step.onnx"))
    state = {i.name: np.zeros([1, *i.shape[1:]], np.float32) for i in session.get_inputs()[2:]}
    picture, square = Regions(torch.rand(3, 90, 120)), [0, 0, 1]
    for expected in nb.predict(small, picture, steps=3).history:
        row, col, side = (120 * float(x) for x in square)
        patch = picture.square(45 + row - side / 2, 60 + col - side / 2, side, 32)
        given = {"patches": patch.view(1, -1).numpy(), "moves": np.float32([[*square, 0.75, 1]])}
        logits, *after, (square,) = session.run(None, given | state)
        state = dict(zip(state, after))
        close(torch.from_numpy(logits[0]).softmax(0), expected, 1e-3)


def test_the_command_takes_looks_with_any_glimpse_option(tmp_path, capsys):
    assert main(["predict", str(SCENE), "--gif", str(tmp_path / "looks.gif"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["label"] in CATS
