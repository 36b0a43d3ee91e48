"""Our code against numbers from the authors' code."""

import pytest
import torch
from helpers import GOLDEN, LAYOUTS, close, golden, layout_shapes, weights_of

from saccade_nb import create_model, glimpse, load_model
from saccade_nb.eye import plain_loss, scheduled_loss
from saccade_nb.ssm import Mamba, Mamba2, use_backend

BACKENDS = ["reference", "torch"]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(("name", "kind"), [("mamba1_layer", Mamba), ("mamba2_layer", Mamba2)])
def test_layer_outputs_and_gradients(name, kind, backend):
    data, config = golden(name)
    assert config.pop("ngroups", 1) == 1
    layer, x = kind(**config), data["input.x"].requires_grad_()
    layer.load_state_dict(weights_of(data))
    with use_backend(backend):
        y = layer(x)
    y.backward(data["input.grad_output"])
    close(y, data["expected.output"])
    close(x.grad, data["expected.grad_input"])
    for key, weight in layer.named_parameters():
        close(weight.grad, data[f"expected.grad.{key}"])


def run_golden_eye(backend, dtype=torch.float32):
    data, _ = golden("mambaeye")
    eye = load_model(GOLDEN / "mambaeye.safetensors").to(dtype)
    seen = glimpse(data["input.image"] / 255, data["input.positions"] - data["input.offset"])
    with use_backend(backend):
        return data, eye, seen, eye(seen.patches[None], seen.moves[None])


@pytest.mark.parametrize("backend", BACKENDS)
def test_mambaeye_from_image_to_loss(backend):
    data, _, seen, logits = run_golden_eye(backend)
    close(seen.patches, data["expected.patches"])
    close(seen.moves, data["expected.move_embedding"])
    close(seen.ratio, data["expected.information_ratio"])
    close(logits[0], data["expected.logits"])
    close(scheduled_loss(logits, data["input.label"], seen.ratio[None]), data["expected.loss"])
    close(scheduled_loss(logits, data["input.label"]), data["expected.loss_plain"])
    close(plain_loss(logits, data["input.label"]), data["expected.loss_plain"])


def test_mambaeye_gradients_match_the_float64_loop():
    """The golden file has no gradients, so the loop on its weights stands in."""
    gradients = []
    for backend, dtype in [("auto", torch.float32), ("reference", torch.float64)]:
        data, eye, seen, logits = run_golden_eye(backend, dtype)
        loss = scheduled_loss(logits, data["input.label"], seen.ratio[None])
        gradients.append(torch.autograd.grad(loss, list(eye.parameters())))
    for ours, exact in zip(*gradients):
        close(ours, exact)


@pytest.mark.parametrize("name", ["mambaeye_tiny", "mambaeye_small", "mambaeye_base"])
def test_full_sizes_have_the_published_layout(name):
    model = create_model(name)
    assert {k: tuple(v.shape) for k, v in model.state_dict().items()} == layout_shapes(name)
    assert sum(p.numel() for p in model.parameters()) == LAYOUTS[name]["parameters"]
