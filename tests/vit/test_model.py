"""The shipped converted model, its bands, and its place as the default."""

import subprocess
import sys

import pytest
import torch
from helpers import close, same_weights
from torch.utils.data import TensorDataset

from saccade_nb import (
    create_model,
    embed,
    evaluate,
    load_dataset,
    load_model,
    predict,
    predict_many,
    sample_picture,
    save_model,
    train,
)
from saccade_nb.cli import main
from saccade_nb.inputs.images import DATA
from saccade_nb.vit.model import low_band

NAME, CAT = "vitmamba_tiny.imagenet", sample_picture("cat")


@pytest.fixture(scope="module")
def shipped():
    return load_model(NAME)


def banded(**options):
    torch.manual_seed(0)
    return create_model("vitmamba_micro", num_classes=5, depth=2, bands=[0.5, 1], **options).eval()


def test_it_is_the_default_and_names_photos(shipped):
    result = predict(None, CAT)
    assert torch.equal(result.probs, predict(shipped, CAT).probs) and len(result.probs) == 1000
    assert result.label in ("tabby", "tiger cat", "Egyptian cat") and repr(result).count("%") == 5
    others = [sample_picture("coffee"), sample_picture("daisy")]
    assert predict_many(None, others).labels == ["espresso", "daisy"]
    assert embed(None, CAT).shape == (1, 192)


@pytest.mark.parametrize("options", [{"steps": 4}, {"path": "golden"}])
def test_glimpse_options_keep_a_glimpse_model(options):
    expected = predict("saccade_tiny.imagenet", CAT, **options).probs
    assert torch.equal(predict(None, CAT, **options).probs, expected)
    assert predict_many(None, [CAT], **options).probs.shape == (1, 1000)


def test_the_command_gives_five_guesses_and_says_when_a_model_knows_few(capsys):
    assert main(["predict", str(CAT)]) == 0
    said = capsys.readouterr()
    assert said.out.count("%") == 5 and "cat" in said.out.partition(": ")[2] and not said.err
    assert main(["predict", str(CAT), "--model", "mambaeye_micro.imagenette"]) == 0
    assert "knows only 10 classes" in capsys.readouterr().err


def test_it_is_small_credited_and_loads_without_timm():
    folder = DATA / "models" / NAME
    assert sum(file.stat().st_size for file in folder.iterdir()) < 13e6
    assert "augreg_in21k_ft_in1k" in (card := (folder / "README.md").read_text())
    assert "Apache" in card
    code = "import sys; sys.modules['timm'] = sys.modules['huggingface_hub'] = None\n"
    code += "from saccade_nb import *; print(predict(None, sample_picture('coffee')).label)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "espresso\n", done.stderr


@pytest.mark.parametrize("options", [{"size": 128}, {"size": 448}, {"size": 400, "crop": 0}])
def test_it_is_right_at_other_sizes_and_shapes(options, shipped):
    assert predict(shipped, CAT, **options).label in ("tabby", "tiger cat", "Egyptian cat")


def test_a_band_keeps_the_low_frequencies_and_drops_the_rest():
    def wave(frequency, side):
        return (torch.pi * frequency * (torch.arange(side) + 0.5) / side).cos().expand(side, -1)

    close(low_band(wave(3, 32) + wave(20, 32), 16, 16), wave(3, 16))


def test_a_sure_model_never_reads_the_next_band():
    model, tokens = banded(), []
    model.blocks[0].register_forward_pre_hook(lambda _, inputs: tokens.append(inputs[0].shape[1]))
    early, late = (predict(model, CAT, stop_at=p) for p in (0, 1))
    assert tokens == [17, 17, 65] and late.sizes == [(32, 32), (64, 64)]
    assert torch.equal(early.probs, late.history[0]) and torch.equal(late.probs, late.history[1])
    predict(model, CAT)
    assert tokens[3:] == [65]


@torch.no_grad()
def test_the_state_reaches_the_next_band():
    model, images = banded(), torch.randn(2, 3, 64, 48)
    model.bands[1].memory.zero_()
    close(
        list(model.read_bands(images, carry=False))[1],
        plain := model.pooled(list(model.layers(*model.embed(images)))[-1]),
    )
    model.bands[1].carry.fill_(1)
    assert (list(model.read_bands(images))[1] - plain).abs().max() > 1e-3


def test_every_way_of_reading_stops_alike():
    model, data = banded(), load_dataset("flowers_mini", "test").subset(range(0, 100, 8))
    model.class_ids = model.class_names = data.class_names
    first = sorted(predict(model, file, stop_at=0).confidence for file in data.sources)
    stop_at = (first[5] + first[6]) / 2
    alone = [predict(model, file, stop_at=stop_at) for file in data.sources]
    together = predict_many(model, data.sources, stop_at=stop_at)
    close(together.probs, torch.stack([each.probs for each in alone]))
    report = evaluate(model, data, stop_at=stop_at)
    assert report.metrics["bands"] == pytest.approx(1 + 6 / 13) and "bands each" in repr(report)
    right = [each.label == data.class_names[label] for each, label in zip(alone, data.labels)]
    assert report.top1 == pytest.approx(sum(right) / 13)


def test_a_model_with_no_bands_cannot_stop():
    with pytest.raises(ValueError, match="has no bands"):
        predict(create_model("vitmamba_micro", depth=1), CAT, stop_at=0.5)


def test_calibration_finds_the_temperature_and_goes_with_the_head():
    model, images = banded().requires_grad_(False), torch.rand(600, 3, 16, 16)
    model.head.weight *= 30
    batch = {"images": images, "sizes": torch.full((600, 2), 16)}
    logits = next(model.task.by_band(model, batch))[:, 0]
    labels = torch.distributions.Categorical(logits=logits / 2.5).sample()
    model.task.calibrate(model, [batch | {"labels": labels}])
    assert model.temperatures[0] == pytest.approx(2.5, rel=0.2)
    model.reset_classifier(3)
    assert model.temperatures.tolist() == [1, 1]


def test_fine_tune_fits_only_the_head_and_reads_each_photo_once(shipped, tmp_path, monkeypatch):
    data, counts = load_dataset("flowers_mini").subset(range(0, 400, 4)), []
    embed_patches = type(shipped).embed
    monkeypatch.setattr(
        type(shipped), "embed", lambda self, x: counts.append(len(x)) or embed_patches(self, x)
    )
    options = {"holdout": 0.3, "task": {"size": 96}, "progress": False}
    run = train("fine_tune", data, tmp_path, **options)
    assert run.metrics[-1]["top1"] > 0.6 and not run.losses
    assert sum(counts) == 100 + 2 * 30  # the held-out ones also calibrate the two bands
    assert same_weights(run.model.blocks, shipped.blocks)
    again = train("fine_tune", data, tmp_path, **options)
    assert sum(counts) == 160 and again.metrics == run.metrics
    assert same_weights(again.model, run.model) and same_weights(load_model(tmp_path), run.model)


def test_training_carries_on_from_the_probe(tmp_path):
    images, labels = torch.rand(40, 3, 16, 16) / 4, torch.arange(40) % 2
    images[:, 0] += 0.7 * labels[:, None, None]
    start = save_model(create_model("vitmamba_micro", num_classes=3), tmp_path / "start")
    options = {"init": start, "probe": True, "epochs": 1, "lr": 1e-6}
    run = train("vitmamba_micro", TensorDataset(images, labels), progress=False, **options)
    assert run.losses[0] < 0.4 and run.metrics[-1]["top1"] == 1


@pytest.mark.parametrize("changes", [{"probe": False}, {"init": ""}, {"distill": 0.5}])
def test_only_a_probe_on_trained_weights_needs_no_epochs(changes):
    with pytest.raises(ValueError, match="epochs is 0"):
        train("fine_tune", "flowers_mini", **changes)
