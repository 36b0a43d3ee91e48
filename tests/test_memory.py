"""Memory follows the work. These tests look at the sizes of tensors, and never at the clock."""

import pytest
import scipy.fft
import torch
from helpers import close, quick

from saccade_nb import create_model, evaluate, load_dataset, sample_picture
from saccade_nb.cli import main
from saccade_nb.frequency import dct, dct2, idct2
from saccade_nb.training.batches import Examples, Order, in_order, load_to_score, load_to_train


def mixed(large, count=32, side=1500):
    sides = [side if i in large else 16 for i in range(count)]
    return [(torch.full((3, s, s), 7 * i, dtype=torch.uint8), i % 2) for i, s in enumerate(sides)]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("large", [[0], [17], range(32)], ids=str)
def test_few_large_pictures_wait_to_be_scored_and_few_small_ones_are_padded(eye, large, workers):
    examples = Examples(eye, eye.task.changed(size="native"), load_dataset(mixed(large)))
    seen = []
    for piece in load_to_score(examples, in_order(range(32), 20), workers):
        assert piece.batch["images"].nbytes <= 64 * 2**20
        seen += piece.indices
    assert sorted(seen) == list(range(32))


def test_a_dense_task_holds_few_scenes_at_a_time():
    model = create_model("upernet_vmamba_micro", num_classes=2, dim=8)
    scene = torch.zeros(3, 1500, 1500, dtype=torch.uint8), torch.eye(1500, dtype=torch.uint8)
    examples = Examples(model, model.task, model.task.load([scene] * 5, "test"))
    assert [len(piece.indices) for piece in load_to_score(examples, [Order(range(5))])] == [2, 2, 1]


def test_cutting_a_batch_changes_no_result(eye, monkeypatch):
    data, task = mixed([3], count=20, side=200), {"size": "native"}
    whole, run = evaluate(eye, data, **task), quick(data, task=task, batch_size=18)
    monkeypatch.setattr(Examples._pieces, "__defaults__", (1000,))
    examples = Examples(eye, eye.task.changed(**task), load_dataset(data))
    assert len(next(load_to_train(examples, [Order(range(20), 0)]))) > 1
    assert torch.equal(evaluate(eye, data, **task).confusion, whole.confusion)
    assert quick(data, task=task, batch_size=18).losses == pytest.approx(run.losses, abs=1e-4)


def test_many_classes_make_no_square_until_it_is_asked_for():
    model = create_model("mambaeye_micro", num_classes=3000, dim=16, depth=1)
    report = evaluate(model, [(torch.rand(3, 24, 24), 2999)] * 4, steps=4, size=24)
    assert report._repr_png_() and vars(report)["confusion"].is_sparse
    assert report.confusion.shape == (3000, 3000) and report.confusion[2999].sum() == 4


@pytest.mark.parametrize("shape", [(3, 2049), (4000, 2)])
def test_a_long_side_needs_no_cosine_matrix(shape, monkeypatch):
    monkeypatch.setattr(dct, "dct_matrix", None)
    x = torch.randn(2, *shape)
    close(dct2(x), torch.from_numpy(scipy.fft.dctn(x.numpy(), axes=(1, 2), norm="ortho")), 1e-5)
    close(idct2(dct2(x)), x, 1e-5)


@pytest.mark.parametrize(
    "words",
    ["--steps 10000000000", "--size 200000", "--model fovea_micro.imagenette --steps 10000000"],
)
def test_an_option_past_its_limit_gets_one_line(words, capsys):
    assert main(["predict", str(sample_picture("cat")), *words.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert any(limit in line for limit in ["16,384", "250,000,000", "262,144"])
