"""The DCT, the bands, the serialization and the layers that read it."""

import pytest
import scipy.fft
import torch
from helpers import close
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torchvision.models.swin_transformer import ShiftedWindowAttention

from saccade_nb import create_model
from saccade_nb.frequency import band_images, dct2, idct2
from saccade_nb.frequency.attention import WindowAttention
from saccade_nb.frequency.bands import band_mask
from saccade_nb.frequency.serialization import Serializer, plan_bands

sides = st.integers(1, 40)


@given(height=sides, width=sides)
def test_the_dct_is_scipys_and_inverts(height, width):
    x = torch.randn(2, 3, height, width, dtype=torch.float64)
    close(dct2(x), torch.tensor(scipy.fft.dctn(x.numpy(), axes=(2, 3), norm="ortho")), 1e-12)
    close(idct2(dct2(x)), x, 1e-12)


def test_the_dct_has_gradients_and_ignores_autocast():
    x = torch.randn(3, 5, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(dct2, x) and torch.autograd.gradcheck(idct2, x)
    with torch.autocast("cpu", torch.bfloat16):
        close(dct2(x.float()), dct2(x), 1e-6)


@given(height=sides, width=sides, bands=st.integers(1, 8))
def test_bands_keep_exactly_their_triangle(height, width, bands):
    x = torch.rand(3, height, width, dtype=torch.float64)
    u, v = torch.arange(height)[:, None], torch.arange(width)
    lows = band_images(x, bands)
    assert len(lows) == bands and torch.equal(lows[-1], x)
    for k, low in enumerate(lows, 1):
        kept = (u * width + v * height) * 2 ** (bands - k) < 2 * height * width
        close(dct2(low), dct2(x) * kept, 1e-10)


def test_the_cuts_at_224_pixels():
    total = torch.arange(224)[:, None] + torch.arange(224)
    assert all(torch.equal(band_mask(224, 224, cut / 224), total < cut) for cut in (56, 112, 224))


@pytest.mark.parametrize("bands", [0, -1, 2.5, True, 17])
def test_an_impossible_number_of_bands(bands):
    with pytest.raises(ValueError, match="from 1 to 16"):
        band_images(torch.rand(3, 8, 8), bands)
    for name in ["globalmamba_plain_micro", "globalmamba_micro"]:
        with pytest.raises(ValueError, match="bands is"):
            create_model(name, bands=bands)


@pytest.mark.parametrize(
    ("options", "length"),
    [
        ({"bands": 1}, 197), ({"bands": 1, "duplicate": True}, 393),
        *(({"bands": k}, n) for k, n in zip(range(2, 7), [246, 255, 256, 257, 258])),
        ({"order": "random"}, 256), ({"order": "high_to_low"}, 256), ({"shrink": "tokens"}, 256),
    ],
    ids=str,
)  # fmt: skip
def test_sequence_lengths_are_table_5s(options, length):
    model = create_model("globalmamba_plain_mini", dim=8, depth=1, **options)
    assert model.embed(torch.rand(1, 3, 224, 224)).shape[1] == model.pos_embed.shape[1] == length


def test_the_orders():
    image, embed = torch.rand(1, 3, 64, 64), nn.Conv2d(3, 4, 16, 16)

    def tokens(*options):
        return Serializer(plan_bands(3, *options))(image, embed)[0]

    upward, shuffled = tokens(), tokens("random")
    assert torch.equal(tokens("high_to_low"), torch.cat(upward.split([1, 4, 16], 1)[::-1], 1))
    assert torch.equal(tokens("low_to_high", True), upward.repeat(1, 2, 1))
    assert torch.equal(shuffled[:, 5:], upward[:, 5:]) and not torch.equal(shuffled, upward)
    assert torch.equal(shuffled, tokens("random")) and not torch.equal(
        shuffled, tokens("random", False, 1)
    )


@pytest.mark.parametrize("size", [(224, 224), (97, 120)])
def test_the_first_token_sees_all_four_corners(size):
    image = torch.zeros(1, 1, *size, requires_grad=True)
    Serializer(plan_bands(4))(image, nn.AvgPool2d(16))[0][0, 0].backward()
    corners = image.grad[0, 0, :: size[0] - 1, :: size[1] - 1]
    assert corners.numel() == 4 and corners.min() > 0.2 * image.grad.mean()


def test_positions_stay_in_their_bands_at_another_size():
    model = create_model("globalmamba_plain_micro", dim=8, depth=1, bands=2, img_size=16)
    for weight in [*model.patch_embed.parameters(), model.cls_token]:
        weight.data.zero_()
    model.pos_embed.data = torch.tensor([1.0, 2, 9, 2, 2, 2])[None, :, None].repeat(1, 1, 8)
    close(
        model.embed(torch.rand(1, 3, 16, 32))[0, :, 0],
        torch.tensor([1, 1, 2, 2, 2, 9, 2, 2, 2, 2, 2]),
    )


@pytest.mark.parametrize("shifted", [False, True])
def test_a_windows_last_token_is_swins(shifted):
    """It may look at its whole window, so the causal mask makes no difference to it."""
    ours = WindowAttention(8, 4, window=7, shifted=shifted)
    swin = ShiftedWindowAttention(8, [7, 7], [3 * shifted] * 2, num_heads=2)
    swin.qkv, swin.proj = ours.qkv, ours.proj
    swin.relative_position_bias_table.data = ours.position_bias.data.normal_().flatten(1).T
    x, ends = torch.randn(2, 14, 21, 8), slice(2 if shifted else 6, None, 7)
    close(ours(x.flatten(1, 2), ((14, 21),)).view_as(x)[:, ends, ends], swin(x)[:, ends, ends])


GRIDS = ((1, 2), (3, 5), (6, 9))
CAUSAL = {
    "plain transformer": lambda: create_model("causal_plain_micro", dim=32).stack,
    "pyramid transformer": lambda: create_model("causal_pyramid_micro").stages[0],
    "forward mamba": lambda: (
        create_model("globalmamba_plain_micro", dim=32, bidirectional=False).stack
    ),
}


def dependence(stack, *context):
    """[t, s]: whether output t moves when token s changes."""
    x = torch.randn(1, 71, 32, dtype=torch.float64)
    changed = x + torch.eye(71)[:, :, None] * torch.randn(32)
    with torch.no_grad():
        return ((stack.double()(changed, *context) - stack(x, *context)).abs().amax(-1) > 1e-13).T


@pytest.mark.parametrize("name", CAUSAL)
def test_causal_variants_are_causal(name):
    moved = dependence(CAUSAL[name](), *([GRIDS] if "pyramid" in name else []))
    assert not moved.triu(1).any() and moved[1:].tril().any(1).all()


def test_the_other_models_are_not_causal_except_between_bands():
    assert dependence(create_model("globalmamba_plain_micro", dim=32).stack).all()
    band = torch.tensor([0] * 2 + [1] * 15 + [2] * 54)
    moved = dependence(create_model("globalmamba_micro").stages[0], GRIDS)
    assert torch.equal(moved, band[:, None] >= band)
