"""Our Triton kernels against the float64 loop: on a GPU if there is one, or in the interpreter."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from copy import deepcopy
from functools import partial
from pathlib import Path

import pytest
import torch
from helpers import close, golden, weights_of
from test_scans import make_inputs, with_gradients
from torch.func import functional_call

from saccade_nb.frequency.plain import BiMamba
from saccade_nb.frequency.routes import CrossScan
from saccade_nb.ssm import Mamba, Mamba2, selective_scan, ssd, use_backend
from saccade_nb.ssm.backends import RMSNorm, _torch, conv_silu, gated
from saccade_nb.ssm.backends._triton import operators

pytest.importorskip("triton")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
ROUNDING = {torch.float32: 1e-4, torch.float16: 5e-3, torch.bfloat16: 4e-2}
HALVES = [torch.float16, torch.bfloat16]
if DEVICE == "cuda" and not torch.cuda.is_bf16_supported(including_emulation=False):
    HALVES = [torch.float16]


@pytest.fixture(autouse=True)
def no_tf32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)


def assert_equals_loop(inputs, scan=selective_scan, dtype=torch.float32):
    def ours(*tensors):
        return [t.cpu() for t in scan(*[t.to(DEVICE) for t in tensors], backend="triton")]

    exact = with_gradients(partial(scan, backend="reference"), [t.double() for t in inputs])
    found = with_gradients(ours, inputs)
    assert (found[0].dtype, found[1].dtype) == (dtype, torch.float32)
    for actual, expected in zip(found, exact, strict=True):
        close(actual, expected, ROUNDING[dtype] * (1 if scan is selective_scan else 3))


@pytest.mark.parametrize(
    ("time", "width", "n"),
    [(1, 1, 1), (7, 33, 1), (17, 3, 1), (4, 2, 2), (5, 17, 16), (13, 4, 5), (3, 9, 256)],
)
def test_any_length_width_and_state(time, width, n):
    assert_equals_loop(make_inputs(False, time, width=width, n=n))


def test_groups_no_first_state_and_odd_strides():
    inputs = make_inputs(False, 6, width=6)[:5]
    inputs[3:5] = torch.randn(2, 2, 6, 3, 4)
    assert_equals_loop([torch.stack([t, t], -1)[..., 0] for t in inputs])


def test_strong_decay_mixed_with_tiny_steps():
    inputs = make_inputs(False, 30, batch=1, width=6)
    inputs[1] = 10 ** torch.empty_like(inputs[1]).uniform_(-5, -1)
    inputs[1][:, ::13], inputs[0][:, ::13] = 1e3, 0
    inputs[2] = -torch.logspace(-2, 4, inputs[2].numel()).view_as(inputs[2])
    assert_equals_loop(inputs)


@pytest.mark.parametrize("dtype", HALVES)
def test_16_bit_inputs_are_summed_in_float32(dtype):
    inputs = [tensor.to(dtype) for tensor in make_inputs(False, 9)]
    assert_equals_loop(inputs, dtype=dtype)
    state = selective_scan(*[t.to(DEVICE) for t in inputs], backend="triton")[1].cpu()
    close(state, selective_scan(*[t.double() for t in inputs], backend="reference")[1], 1e-5)


def by_matmuls(*inputs, chunk_size, backend):
    if backend == "reference":
        return ssd(*inputs, backend=backend)
    return _torch.ssd_by_matmuls(*[*inputs, None][:6], chunk_size)


@pytest.mark.parametrize(("time", "chunk"), [(1, 64), (65, 64), (50, 7), (197, 1)])
@pytest.mark.parametrize("dtype", [torch.float32, *HALVES])
def test_mamba2_as_matrix_products(time, chunk, dtype, monkeypatch):
    monkeypatch.setattr(_torch, "_MOST_STEPS", 5)  # so that the carry nests three deep
    x, dt, A, B, C, state = make_inputs(True, time)
    inputs = [x.to(dtype), dt, A / 10, B.to(dtype), C.to(dtype), state]
    assert_equals_loop(inputs, partial(by_matmuls, chunk_size=chunk), dtype)
    assert_equals_loop(inputs[:5], partial(by_matmuls, chunk_size=chunk), dtype)


def heads_in_groups(batch, time, heads, width, groups, n, dtype=torch.float32):
    x, (B, C) = torch.randn(batch, time, heads, width), torch.randn(2, batch, time, groups, n)
    dt, A, state = (
        0.2 * torch.rand(batch, time, heads),
        -torch.rand(heads),
        x[:, 0, ..., None] * B[0, 0, 0],
    )
    return [x.to(dtype), dt, A, B.to(dtype), C.to(dtype), state]


@pytest.mark.parametrize(
    "sizes",  # the last two are wider than a tile, as the converted models' heads are
    [
        (1, 1, 1, 1, 1, 1),
        (2, 33, 4, 3, 2, 5),
        (1, 97, 2, 16, 1, 16),
        (1, 65, 2, 65, 2, 4),
        (1, 7, 1, 2, 1, 70),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, HALVES[-1]])
def test_mamba2s_kernels_at_any_length_width_state_and_groups(sizes, dtype):
    assert_equals_loop(heads_in_groups(*sizes, dtype), ssd, dtype)


@pytest.mark.parametrize("dtype", HALVES)
def test_mamba2s_kernels_with_no_first_state_and_odd_strides(dtype):
    inputs = heads_in_groups(2, 35, 2, 3, 1, 4, dtype)[:5]
    assert_equals_loop([torch.stack([t, t], -1)[..., 0] for t in inputs], ssd, dtype)


@pytest.mark.parametrize("scan", [ssd, partial(by_matmuls, chunk_size=7)])
def test_mamba2_keeps_tiny_steps_after_a_huge_one(scan):
    inputs = make_inputs(True, 150, width=6)
    inputs[1] = 10 ** torch.empty_like(inputs[1]).uniform_(-5, -1)
    inputs[1][:, ::23], inputs[0][:, ::23] = 1e3, 0
    inputs[2] = -torch.logspace(-2, 4, 6)
    assert_equals_loop(inputs, scan)


def test_mamba2s_kernels_where_every_step_forgets_almost_all():
    inputs = heads_in_groups(1, 40, 3, 2, 1, 3)
    inputs[1], inputs[2] = inputs[1] + 1, -torch.tensor([4.0, 9, 300])
    assert_equals_loop(inputs, ssd)


@pytest.fixture
def segments(monkeypatch):
    """Cuts even a short sequence, and lists the kernels that are launched."""
    names, launch = [], operators._launch
    monkeypatch.setattr(operators, "_SHORTEST_SEGMENT", 5)
    monkeypatch.setattr(operators, "_launch", lambda *a, **k: names.append(a[0]) or launch(*a, **k))
    return names


@pytest.mark.parametrize(("time", "width", "n"), [(17, 2, 3), (37, 33, 1)])
def test_the_selective_scan_in_segments_of_time(time, width, n, segments):
    inputs = make_inputs(False, time, batch=2 if n > 1 else 1, width=width, n=n)
    inputs[1][:, 9], inputs[0][:, 9], inputs[2] = (
        1e3,
        0,
        inputs[2] * torch.logspace(-5, 0, width)[:, None],
    )
    assert_equals_loop(inputs)
    assert "scan_kernels.scan_summaries" in segments


def results(layer, x, *context):
    x = x.detach().requires_grad_()
    y = layer(x, *context)
    loss = (y.cpu().flatten() * torch.arange(y.numel()).cos()).sum()
    return [each.cpu() for each in (y, *torch.autograd.grad(loss, [x, *layer.parameters()]))]


LAYERS = {
    "mamba": (partial(Mamba, 10, d_state=3), ()),
    "bimamba": (partial(BiMamba, 4, d_state=2, d_conv=1), ()),
    "mamba2": (partial(Mamba2, 36, 4, headdim=8, chunk_size=4), ()),
    "groups": (partial(Mamba2, 8, 2, headdim=4, ngroups=2, chunk_size=4), ()),
    "routes": (partial(CrossScan, 5), (((1, 3), (2, 3)),)),
    "norm": (partial(RMSNorm, 7), ()),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dtype", [torch.float32, *HALVES])
def test_a_layer_and_all_its_gradients(name, dtype):
    make, context = LAYERS[name]
    layer, x = make(), torch.randn(1 if name in ("routes", "bimamba") else 2, 9, make.args[0])
    for weight in layer.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    with use_backend("reference"):
        exact = results(deepcopy(layer).double(), x.double(), *context)
    with use_backend("triton"), torch.autocast(DEVICE, dtype, enabled=dtype in HALVES):
        found = results(layer.to(DEVICE), x.to(DEVICE), *context)
    for actual, expected in zip(found, exact, strict=True):
        close(actual, expected, 10 * ROUNDING[dtype] if dtype != torch.bfloat16 else 0.2)


@pytest.fixture
def touched(monkeypatch):
    """For each launch, the programs that load from and store to each address."""
    from triton.runtime.interpreter import interpreter_builder as builder

    launches, launch = [], operators._launch

    def begin(kernel, programs, *arguments, **constants):
        launches.append((kernel, defaultdict(set), defaultdict(set)))
        launch(kernel, programs, *arguments, **constants)

    def watch(method, side, place_of_mask):
        def watched(pointers, *rest, original=getattr(builder, method), **options):  # noqa: B008
            for address in pointers.data[rest[place_of_mask].data.astype(bool)].tolist():
                launches[-1][side][address].add(builder.grid_idx)
            return original(pointers, *rest, **options)

        monkeypatch.setattr(builder, method, watched)

    monkeypatch.setattr(operators, "_launch", begin)
    watch("create_masked_load", 1, 0)
    watch("create_masked_store", 2, 1)
    return launches


def races_in(launches):
    """The kernels in which a program writes a place that another writes or reads."""
    return {
        kernel
        for kernel, loads, stores in launches
        for address, programs in stores.items()
        if len(programs | loads.get(address, set())) > 1
    }


@pytest.mark.full
@pytest.mark.skipif(DEVICE == "cuda", reason="it watches the interpreter")
def test_no_two_programs_write_one_place(segments, touched):
    """The interpreter runs programs one by one, so a race would not show in its results."""
    for layer, x, *context in [
        (Mamba2(34, 33, headdim=34, ngroups=2), torch.randn(2, 33, 34)),
        (Mamba2(4, 2, headdim=4), torch.randn(1, 9, 4)),
        (CrossScan(33), torch.randn(1, 20, 33), ((4, 5),)),
    ]:
        use_backend("triton")(results)(layer, x, *context)
    assert len({kernel for kernel, _, stores in touched if stores}) == 10 and not races_in(touched)

    x, weight = torch.zeros(1, 40, 4), torch.ones(2, 4)  # a race is found: here, out is x itself
    operators._launch_conv("conv", x, weight, weight[0], None, x, None, 40, 160, 4)
    assert races_in(touched) == {"layer_kernels.conv"}


@pytest.mark.parametrize("name", ["mamba2", "groups"])
def test_a_second_derivative_of_mamba2(name):
    layer, found = LAYERS[name][0]().to(DEVICE), []
    x = torch.randn(1, 4, layer.in_proj.in_features, device=DEVICE, requires_grad=True)
    for backend in ["triton", "reference"]:
        with use_backend(backend):
            y = layer(x)
        (slope,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
        found.append(torch.autograd.grad(slope.square().sum(), [x, *layer.parameters()]))
    for pair in zip(*found):
        close(*pair, 1e-2)


def test_a_second_derivative_along_the_routes():
    layer, found = CrossScan(2).to(DEVICE), []
    x = torch.randn(1, 4, 2, device=DEVICE, requires_grad=True)
    layer.out_norm = torch.nn.Identity()
    for backend in ["triton", "reference"]:
        with use_backend(backend):
            y = layer(x, ((2, 2),))
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        found.append(torch.autograd.grad(slope.square().sum(), [x, *layer.parameters()]))
    for pair in zip(*found):
        close(*pair, 1e-3)


def test_the_step_sizes_keep_their_digits_however_small_or_large():
    z = torch.linspace(-30, 100, 261, device=DEVICE)
    one, zero = z.new_ones(1, 1, 1, 261), z.new_zeros(1, 1, 261, 1)
    B = one[..., :1]
    dt, _ = operators.scan(one, 0 * one, zero[0], B, B, None, z[None], None, zero)
    exact = torch.nn.functional.softplus(z.double(), threshold=200)
    torch.testing.assert_close(dt.flatten().double(), exact, rtol=2e-5, atol=0)


class Pieces(torch.nn.Module):
    """A convolution and a gate, on slices of one wide input, in two pieces."""

    def __init__(self, width, cut):
        super().__init__()
        self.conv, self.cut = torch.nn.Conv1d(width, width, 4, groups=width, bias=cut > 2), cut
        self.norm = RMSNorm(width)

    def forward(self, wide):
        x, z = wide.chunk(2, -1)
        first, past = conv_silu(x[:, : self.cut], self.conv, None)
        rest, past = conv_silu(x[:, self.cut :], self.conv, past)
        return torch.cat([gated(torch.cat([first, rest], 1), z, self.norm), past], 1)


@pytest.mark.parametrize(("width", "time", "cut"), [(70, 40, 34), (3, 3, 2)])
def test_the_convolution_across_tiles_and_pieces(width, time, cut):
    layer, x = Pieces(width, cut), torch.randn(2, time, 2 * width)
    with use_backend("reference"):
        exact = results(deepcopy(layer).double(), x.double())
    with use_backend("triton"):
        for actual, expected in zip(results(layer.to(DEVICE), x.to(DEVICE)), exact):
            close(actual, expected)


@pytest.mark.parametrize(("name", "kind"), [("mamba1_layer", Mamba), ("mamba2_layer", Mamba2)])
def test_the_authors_outputs(name, kind):
    data, config = golden(name)
    layer = kind(**config).to(DEVICE)
    layer.load_state_dict(weights_of(data))
    with use_backend("triton"), torch.no_grad():
        close(layer(data["input.x"][:1, :12].to(DEVICE)).cpu(), data["expected.output"][:1, :12])


def test_what_is_run_again_uses_the_weights_of_the_first_run():
    layer, x = Mamba2(4, 2, headdim=4).to(DEVICE), torch.randn(1, 3, 4, device=DEVICE)
    lent = {name: (weight + 0.5).detach() for name, weight in layer.named_parameters()}
    slopes = []
    for backend in ["triton", "reference"]:
        with use_backend(backend):
            y = functional_call(layer, lent, x.requires_grad_())
        slopes += torch.autograd.grad(y.sum(), x)
    close(*slopes, 1e-3)
    y = use_backend("triton")(layer)(x)
    with torch.no_grad():
        layer.conv1d.weight += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda inputs: [t.double() for t in inputs], "float64"),
        (lambda inputs: [t.to("meta") for t in inputs], "need CUDA"),
        (lambda inputs: [*inputs[:5], inputs[5].to("meta")], "different devices"),
        (lambda inputs: [t.to(DEVICE) for t in make_inputs(False, 2, n=257)], "1 to 256"),
    ],
)
def test_what_the_kernels_cannot_take_is_named(change, reason):
    with pytest.raises(ValueError, match=f"'triton' cannot be used.*{reason}"):
        selective_scan(*change([t.to(DEVICE) for t in make_inputs(False, 2)]), backend="triton")


@pytest.mark.full
@pytest.mark.parametrize("name", ["mamba", "mamba2", "routes"])
def test_torch_compile_takes_a_layer_whole(name):
    make, context = LAYERS[name]
    layer, x = make().to(DEVICE), torch.randn(2, 9, make.args[0], device=DEVICE)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    with use_backend("triton"):
        for batch in [x, torch.cat([x, x[:1]])]:  # the second is compiled for any size
            for pair in zip(results(compiled, batch, *context), results(layer, batch, *context)):
                close(*pair)


@pytest.mark.cuda
@pytest.mark.skipif(DEVICE != "cuda", reason="needs a CUDA GPU")
def test_more_elements_than_32_bits_can_number():
    if torch.cuda.mem_get_info()[0] < 12e9:
        pytest.skip("needs 12 GB of free memory")
    x = torch.ones(2**16 + 1, 64, 512, dtype=torch.float16, device="cuda")
    B, A = x[..., :1], x.new_zeros(512, 1)
    x[-1] = 2
    y, _ = selective_scan(x, x, A, B, B, backend="triton")
    assert y[0, -1, -1] == 64 and y[-1, -1, -1] == 64 * 16


@pytest.mark.cuda
@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_a_device_that_is_not_the_current_one():
    layer, x = Mamba(8), torch.randn(2, 9, 8)
    expected = results(layer, x)
    with use_backend("triton"):
        for pair in zip(results(layer.to("cuda:1"), x.to("cuda:1")), expected):
            close(*pair, 1e-2)


def compile_for(*words):
    command = [sys.executable, Path(__file__).with_name("compile_kernels.py"), *words]
    printed = subprocess.check_output(command, env=os.environ | {"TRITON_INTERPRET": "0"})
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.full
@pytest.mark.parametrize(
    ("card", "dtype"), [("75", "float16"), ("80", "bfloat16"), ("90", "bfloat16")]
)
def test_the_papers_sizes_compile_with_next_to_no_spills(card, dtype):
    kernels = compile_for(card, dtype)
    assert len({kernel["kernel"] for kernel in kernels}) == 10
    assert [k for k in kernels if k["shared"] > 48 * 1024 or k["narrow"]] == []
    spills = {k["kernel"]: k["spilled"] for k in kernels if k["spilled"]}
    assert (
        spills.keys() <= {"head_gradients", "group_gradients"} and max([0, *spills.values()]) <= 256
    )


@pytest.mark.full
def test_odd_sizes_compile():
    """The compiler treats a size of one, and a missing argument, as cases of their own."""
    assert len(compile_for("80", "float32", "odd")) == 13
