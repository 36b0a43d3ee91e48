"""A training step suits a GPU, as counted on fake CUDA tensors. And the counts can be trusted."""

from contextlib import suppress

import pytest
import torch
from torch import nn

from saccade_nb import Recipe
from saccade_nb.bench import counting
from saccade_nb.bench._doctor import _families
from saccade_nb.bench._samples import paper_recipes
from saccade_nb.bench.counting import (
    count_recipe,
    count_step,
    fake_gpu,
    pictures_at_once,
    stored_counts,
)
from saccade_nb.bench.timing import peak_megabytes
from saccade_nb.frequency.attention import CausalAttention, WindowAttention
from saccade_nb.frequency.plain import BiMamba
from saccade_nb.frequency.routes import CrossScan
from saccade_nb.ssm import Mamba, Mamba2
from saccade_nb.ssm.backends._operations import RMSNorm
from saccade_nb.ssm.stack import Block, Stack


def can_count():
    with suppress(NotImplementedError), fake_gpu():
        return True
    return False


pytestmark = pytest.mark.skipif(
    torch.__version__ < "2.14" and not can_count(), reason="this PyTorch cannot fake a GPU"
)


def tokens(*shape):
    return torch.empty(shape, device="meta", requires_grad=True)


class Does(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("function", "operations", "copies", "waits"),
    [
        (lambda x: x.mT[1:], 0, 0, 0),
        (lambda x: x * torch.tensor(2.0), 1, 0, 0),
        (lambda x: x * torch.arange(3).to(x.device), 2, 1, 0),
        (lambda x: x * x.new_tensor([1, 2, 3]), 2, 1, 0),
        (lambda x: x[torch.tensor([1, 0])], 1, 1, 0),
        (lambda x: x * x.max().item(), 2, 0, 1),
        (lambda x: x.cpu(), 0, 0, 1),
    ],
)
def test_copies_and_waits_are_seen(function, operations, copies, waits):
    counts = count_step(Does(function), torch.empty(2, 3))
    assert counts[1:3] == (copies, waits) and abs(counts.operations - operations) <= copies


def test_the_bytes_are_those_of_a_real_step():
    """On the reference back end in float32, a CPU and a GPU make the same tensors."""
    model = Stack(32, 3, lambda: nn.Sequential(nn.Linear(32, 128), nn.GELU(), nn.Linear(128, 32)))
    x = torch.randn(16, 256, 32)
    for model.grad_checkpointing in [False, True]:
        counts = count_step(model, x, precision="fp32", backend="reference")
        real = peak_megabytes(lambda: model(x).sum().backward())
        assert counts.peak_bytes / 1e6 == pytest.approx(real, rel=0.05)
        assert counts.by_name["gelu"] == 3 * (1 + model.grad_checkpointing)
        assert counts.by_name["gelu_backward"] == 3


def bands(side):
    return (tuple((side >> k, side >> k) for k in (3, 2, 1, 0)),)


# Each family's layer at the paper's width, and the most bytes that its block saves for each number
# of its input. Of those, 4 for each norm are the float32 input of the norm.
LAYERS = {
    "mamba2": (256, lambda: Mamba2(256, 64), RMSNorm, 0, 20),
    "mamba": (192, lambda: Mamba(192), RMSNorm, 0, 29),
    "bimamba": (192, lambda: BiMamba(192), RMSNorm, 0, 38),
    "routes": (96, lambda: CrossScan(96), nn.LayerNorm, 4, 43),
    "attention": (384, lambda: CausalAttention(384, 64), RMSNorm, 4, 40),
    "windows": (96, lambda: WindowAttention(96, 32, 7, True), nn.LayerNorm, 4, 60),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("side", [56, 1001])
def test_a_layer_has_few_operations_and_saves_16_bits(name, side):
    dim, make, norm, mlp, most = LAYERS[name]
    grids = bands(side) if name in ("routes", "windows") else ()
    x = tokens(32, sum(rows * cols for rows, cols in bands(side)[0]), dim)
    counts = count_step(Block(dim, make(), norm, mlp, 0.1), x, *grids)
    assert counts.operations <= 400 and counts[1:3] == (0, 0)
    in_float32 = counts.saved_by_type[torch.float32] / x.numel() + 4  # and the input itself
    assert counts.saved_bytes / x.numel() + 4 <= most
    assert in_float32 <= 4 * (1 + (mlp > 0) + (name == "routes")) + 2


def test_a_mamba2_layer_saves_under_5_megabytes_a_picture():
    assert count_step(Mamba2(256, 64), tokens(64, 1024, 256)).saved_bytes / 64 < 5e6


def test_the_bytes_that_are_moved_and_the_programs_that_are_launched():
    x = tokens(8, 100)
    assert count_step(Does(lambda x: x[:4].sin()), x.detach(), precision="fp32").moved_bytes == 3200
    counts = count_step(Mamba2(256, 64), tokens(64, 1024, 256))
    assert 3e9 < counts.moved_bytes <= 6e9
    assert ("chunk_outputs", 64 * 16 * 8) in [launch[:2] for launch in counts.launches]


@pytest.mark.parametrize(("batch", "summaries"), [(2, 2), (128, 0)])
def test_a_scan_is_cut_in_time_only_if_the_card_would_be_idle(batch, summaries):
    launches = count_step(CrossScan(96), tokens(batch, 21_760, 96), *bands(128)).launches
    assert min(each.warps for each in launches) >= 8 * 132
    assert sum(each.kernel == "scan_summaries" for each in launches) == summaries


@pytest.mark.parametrize("name", _families())
def test_no_family_copies_from_the_host_or_waits(name):
    """Of Mask R-CNN this counts the network. Choosing its boxes does wait for the device."""
    pyramid = name.endswith(("pyramid_micro", "globalmamba_micro"))
    shallow = {"depths": (1, 1, 1, 1)} if pyramid else {"depth": 1}
    counts = count_recipe(Recipe(model=name, precision="bf16", model_args=shallow), 2)
    assert (counts.host_copies, counts.synchronisations) == (0, 0)


@pytest.mark.parametrize("name", paper_recipes())
def test_a_paper_recipe_fits_a_card_of_24_gigabytes(name):
    stored = stored_counts()[name]
    assert stored["pictures"] == pictures_at_once(Recipe.load(name)), "run tools/count_recipes.py"
    assert stored["total"] <= 0.8 * 24 * 2**30


@pytest.mark.full
@pytest.mark.parametrize(
    "name", ["mambaeye_tiny", "vim_tiny", "globalmamba_tiny", "upernet_globalmamba_tiny_ade20k"]
)
def test_the_stored_counts_are_todays(name):
    counts, memory = counting._counts_and_memory(Recipe.load(name), 1)
    assert counts[1:3] == (0, 0)
    assert memory.total == pytest.approx(stored_counts()[name]["total"], rel=0.03)
