import pytest
import torch
from helpers import close

from saccade_nb import create_model, load_dataset, load_model, predict, sample_picture, train
from saccade_nb.fovea.calibration import calibrated, fit_temperatures
from saccade_nb.fovea.gaze import gaze_at, zoom_moves
from saccade_nb.frequency import idct2


def test_the_first_glimpse_is_the_whole_picture_and_later_ones_are_finer():
    result = predict(create_model("fovea_micro"), torch.rand(3, 128, 256), steps=10)
    assert result.boxes[0].tolist() == [0, 0, 128, 256]
    assert result.boxes[1:, 3].tolist() == [32] * 7 + [64, 32]
    assert (result.boxes[:, :2] + result.boxes[:, 2:] <= torch.tensor([128, 256])).all()


def test_where_it_looks_depends_only_on_the_first_glimpse():
    """Two images with the same lowest band, and nothing else in common."""
    spectra, draws = torch.randn(2, 3, 40, 56), torch.rand(1, 50, 3).expand(2, -1, -1)
    spectra[1, :, :8, :8] = spectra[0, :, :8, :8]
    sizes = torch.tensor([[40, 56]] * 2)
    seen = gaze_at(idct2(spectra), sizes, draws, 8)
    assert torch.equal(*seen.boxes) and not torch.allclose(*seen.patches[:, 1], atol=0.1)
    assert not torch.equal(*gaze_at(torch.randn(2, 3, 40, 56), sizes, draws, 8).boxes)


def test_it_looks_where_the_detail_is():
    image = torch.full((1, 3, 64, 64), 0.5)
    image[..., 40:, :24] = torch.rand(3, 3, 3).repeat_interleave(8, 1).repeat_interleave(8, 2)
    boxes = gaze_at(image, torch.tensor([[64, 64]]), torch.rand(1, 400, 3), 8).boxes[0]
    centres = boxes[1:, :2] + boxes[1:, 2:] / 2
    assert ((centres[:, 0] > 0.5) & (centres[:, 1] < 0.5)).float().mean() > 0.45  # evenly: 0.25


@pytest.mark.parametrize("shape", [(20, 37), (3, 5), (50, 60)], ids=str)
def test_padding_changes_nothing(shape):
    image, draws, sizes = torch.rand(1, 3, *shape), torch.rand(1, 20, 3), torch.tensor([shape])
    padded = torch.rand(1, 3, 50, 60)
    padded[..., : shape[0], : shape[1]] = image
    close(gaze_at(padded, sizes, draws, 8).patches, gaze_at(image, sizes, draws, 8).patches)


def test_the_move_carries_the_change_of_scale():
    sizes = torch.tensor([[64, 64]])
    seen = gaze_at(torch.rand(1, 3, 64, 64), sizes, torch.rand(1, 10, 3), 8)
    assert zoom_moves(seen, sizes, 64)[0, :, 15].round().tolist() == [0, 2, *[0] * 6, -1, 1]


def test_a_longer_or_stopped_reading_starts_the_same():
    model, cat = load_model("fovea_micro.imagenette"), sample_picture("cat")
    long = predict(model, cat, steps=300)
    close(predict(model, cat, steps=20).history, long.history[:20])
    threshold = float(long.history[:60].max()) - 1e-3
    early = predict(model, cat, stop_at=threshold)
    assert len(early.history) <= 60 and early.confidence >= threshold
    close(early.history, long.history[: len(early.history)])


def test_calibration_finds_a_known_temperature():
    logits = 2 * torch.randn(4000, 1, 5)
    labels = torch.multinomial(logits[:, 0].softmax(-1), 1)[:, 0]
    distorted = logits * torch.tensor([3.0, 1.0, 0.75, 0.5])[:, None]
    temperatures = fit_temperatures(distorted, labels)
    close(temperatures[:3], torch.tensor([3.0, 1.0, 0.5]), 0.05)
    whole = calibrated(distorted, temperatures)
    close(calibrated(distorted[:, 2:], temperatures, start=2), whole[:, 2:])


def test_too_few_pictures_leave_the_temperatures_as_they_were():
    model = load_model("fovea_micro.imagenette")
    task, before = model.task.changed(steps=2), model.temperatures.clone()
    batch = {
        "images": torch.rand(30, 3, 16, 16),
        "sizes": torch.full((30, 2), 16),
        "draws": torch.rand(30, 2, 3),
        "labels": torch.arange(30) % 10,
    }
    with torch.no_grad():
        task.calibrate(model, [batch])
        assert model.temperatures.equal(before)
        task.calibrate(model, [batch, batch])
        raw = next(task.streams(model, batch)).logits  # the old ones play no part in a new fit
    close(model.temperatures, fit_temperatures(raw, batch["labels"]))


def test_training_calibrates_on_held_out_pictures_and_never_on_a_test_split(tmp_path):
    small = {"updates": 3, "model_args": {"depth": 1}, "task": {"steps": 8}, "progress": False}
    train("fovea_micro", load_dataset().subset(range(700)), tmp_path, **small)
    assert (load_model(tmp_path).temperatures != 1).any()
    assert (train("fovea_micro", holdout=0, **small).model.temperatures == 1).all()
