import pytest
import torch
from helpers import close

from saccade_nb import create_model, load_dataset, load_model, predict, sample_picture, train
from saccade_nb.eye.glimpses import cut_patches
from saccade_nb.fovea.calibration import calibrated, fit_temperatures
from saccade_nb.fovea.gaze import band_ladder, boxes_of, gaze, gaze_at, zoom_moves


def test_the_first_glimpse_is_the_whole_picture_and_later_ones_are_finer():
    result = predict(create_model("fovea_micro"), torch.rand(3, 80, 240), steps=9)
    assert result.boxes[0].tolist() == [0, 0, 80, 240]
    assert result.boxes[:, 2].tolist() == [80, 40, 40, 40, 40, 20, 10, 20, 10]
    assert sorted(result.boxes[1:5, :2].tolist()) == [[0, 0], [0, 120], [40, 0], [40, 120]]
    assert (result.boxes[:, :2] + result.boxes[:, 2:] <= torch.tensor([80, 240])).all()


@pytest.mark.parametrize("steps", [1, 3, 5, 6, 8, 17])
def test_the_next_place_depends_only_on_pixels_paid_for(steps):
    """Replace every pixel of every band that the first glimpses did not cover."""
    ladder, draws = band_ladder(torch.rand(1, 3, 128, 128), 5), torch.rand(1, steps + 1)

    def over(bands):
        def look(level, corners):
            return cut_patches(bands[level], corners, torch.tensor([[8 << level] * 2]), 8)

        return gaze(look, draws, 5, 8)

    seen, forged = over(ladder), [torch.rand_like(band) for band in ladder]
    for (row, col), level in zip(seen.corners[0, :steps], seen.levels[0, :steps]):
        place = (..., slice(row, row + 8), slice(col, col + 8))
        forged[level][place] = ladder[level][place]
    again = over(forged)
    assert torch.equal(again.corners, seen.corners)
    assert torch.equal(again.patches[:, :steps], seen.patches[:, :steps])
    assert not torch.equal(again.patches[:, steps], seen.patches[:, steps])


def test_it_looks_where_the_detail_is():
    image = torch.full((1, 3, 64, 64), 0.5)
    image[..., 40:, :24] = torch.rand(3, 6, 6).repeat_interleave(4, 1).repeat_interleave(4, 2)
    boxes = boxes_of(gaze_at(image, torch.rand(1, 200), 8), 8)[0]
    centres = boxes[5:, :2] + boxes[5:, 2:] / 2
    assert boxes[1].tolist() == [0.5, 0, 0.5, 0.5]
    assert ((centres[:, 0] > 0.5) & (centres[:, 1] < 0.5)).float().mean() > 0.6


def test_the_move_carries_the_change_of_scale():
    seen = gaze_at(torch.rand(1, 3, 64, 64), torch.rand(1, 9), 8)
    scale = zoom_moves(seen, 8, 64)[0, :, 48:]
    assert torch.equal(scale[1], scale[6]) and torch.equal(scale[0], scale[2])
    assert len(scale.unique(dim=0)) == 3  # the same band, one finer and one coarser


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


def test_training_calibrates_on_held_out_pictures_and_never_on_a_test_split(tmp_path):
    small = {"updates": 3, "model_args": {"depth": 1}, "task": {"steps": 8}, "progress": False}
    train("fovea_micro", load_dataset().subset(range(700)), tmp_path, **small)
    assert (load_model(tmp_path).temperatures != 1).any()
    assert (train("fovea_micro", holdout=0, **small).model.temperatures == 1).all()
