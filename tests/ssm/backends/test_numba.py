"""What is particular to the fused CPU kernels. The scan and layer tests run them too."""

import os
import shutil
import subprocess
import sys
from functools import partial

import pytest
import torch
from helpers import ROOT, close
from hypothesis import given
from hypothesis import strategies as st
from numba import config, njit
from torch.utils.data import DataLoader

from saccade_nb.frequency.routes import CrossScan
from saccade_nb.ssm import Mamba, Mamba2, selective_scan, use_backend
from saccade_nb.ssm.backends._numba import backend, launching, operators


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def in_two_pieces(layer, x):
    if isinstance(layer, CrossScan):
        return layer(x, ((1, 1), (1, x.shape[1] - 1)))
    first, state = layer.step(x[:, :2])
    return torch.cat([first, layer.step(x[:, 2:], state)[0]], dim=1)


def assert_equals_reference(layer, x):
    results = []
    for name, dtype in [("numba", torch.float32), ("reference", torch.float64)]:
        with use_backend(name):
            y = in_two_pieces(layer.to(dtype), leaf := x.to(dtype).requires_grad_())
        upstream = torch.arange(y.numel()).view_as(y).cos().to(dtype)
        results.append([y, *torch.autograd.grad(y, [leaf, *layer.parameters()], upstream)])
    for ours, exact in zip(*results):
        close(ours, exact)


KINDS = {
    "mamba": lambda dim, n, taps: Mamba(dim, n, taps, dt_max=1.0),
    "mamba2": lambda dim, n, taps: Mamba2(dim, n, taps, headdim=dim, dt_max=1.0),
    "routes": lambda dim, n, taps: CrossScan(dim, n, expand=2),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


@every_kind
@given(dim=st.integers(3, 50), n=st.integers(1, 5), taps=st.integers(1, 5), time=st.integers(3, 70))
def test_fused_layers_equal_the_plain_ones(kind, dim, n, taps, time):
    torch.manual_seed(dim)
    assert_equals_reference(KINDS[kind](dim, n, taps), torch.randn(2, time, dim))


@every_kind
@pytest.mark.parametrize(("count", "batch"), [(1, 2), (2, 1), (3, 2)])
def test_any_number_of_threads(kind, count, batch, set_threads):
    set_threads(count)
    assert_equals_reference(KINDS[kind](100, 2, 4), torch.randn(batch, 110, 100))
    assert torch.get_num_threads() == count


def test_without_openmp_ordinary_threads_stand_in(monkeypatch, set_threads):
    set_threads(2)
    monkeypatch.setattr(launching, "_on_every_thread", None)
    assert_equals_reference(Mamba(100, 2), torch.randn(1, 110, 100))


@pytest.mark.parametrize("count", [1, 3])
def test_as_many_threads_are_asked_for_as_torch_has(count, set_threads, monkeypatch):
    asked, real = [], launching._on_every_thread
    if real is None:
        pytest.skip("PyTorch's OpenMP is out of reach here")
    monkeypatch.setattr(launching, "_on_every_thread", lambda *a: (asked.append(a[2]), real(*a)))
    set_threads(count)
    Mamba(64)(torch.randn(4, 99, 64))
    assert asked == ([] if count == 1 else [3] * 3)
    assert sys.float_info.min / 2 > 0, "denormals were left switched off"


@pytest.mark.parametrize("count", [1, 2])
def test_projections_as_convolutions(count, set_threads, monkeypatch):
    set_threads(count)
    monkeypatch.setattr(backend, "_PREFER_CONVOLUTION", True)
    assert_equals_reference(Mamba2(8, 6, headdim=4), torch.randn(16, 40, 8))
    x, weight, bias = torch.randn(3, 7, 200).mT, torch.randn(5, 7), torch.randn(5)
    close(backend.project(x, weight, bias), x @ weight.T + bias)


def test_a_state_from_another_layer_is_refused():
    x = torch.randn(1, 3, 8)
    for other in [Mamba(8, d_state=2), Mamba(8, d_conv=2)]:
        with pytest.raises(ValueError, match="state has shape"):
            Mamba(8).step(x, other.step(x)[1])


def scan_inputs(dtype=torch.float32):
    x, (B, C) = torch.randn(2, 35, 3), torch.randn(2, 2, 35, 2)
    inputs = [x, torch.rand(2, 35, 3), -torch.rand(3, 2), B, C, torch.randn(2, 3, 2)]
    return [tensor.to(dtype).requires_grad_() for tensor in inputs]


def test_float64_passes_gradcheck():
    scan = partial(selective_scan, backend="numba")
    assert torch.autograd.gradcheck(scan, scan_inputs(torch.float64), fast_mode=True)


@pytest.mark.parametrize("which", range(6))
def test_not_a_number_is_not_hidden(which):
    inputs = [tensor.detach() for tensor in scan_inputs()]
    inputs[which].view(-1)[0] = torch.nan
    assert selective_scan(*inputs, backend="numba")[0].isnan().any()


def test_extreme_activations_match():
    layer = Mamba(8)
    layer.dt_proj.bias.data = torch.linspace(-100, 100, 16)
    assert_equals_reference(layer, 100 * torch.randn(1, 9, 8))


def test_the_operators_are_well_formed():
    def rand(*shape):
        return torch.rand(shape, requires_grad=True)

    scan = [rand(2, 5, 1, 3), rand(2, 5, 2, 2), rand(2, 4, 3), rand(2, 5, 2, 4), rand(2, 5, 2, 4)]
    routes = torch.stack([torch.arange(5), torch.arange(5).flip(0)], 1)
    torch.library.opcheck(
        operators.scan, (*scan, rand(2, 3), rand(2, 3, 3), routes, rand(2, 2, 4, 3), True)
    )
    torch.library.opcheck(operators.conv, (rand(2, 5, 3), rand(2, 3, 3), rand(4, 3), rand(3)))
    torch.library.opcheck(operators.gate, (rand(2, 5, 3), rand(2, 5, 3), rand(3)))


class InAWorker:
    def __init__(self):
        self.layer, self.x = Mamba(64).requires_grad_(False), torch.randn(1, 300, 64)

    def __len__(self):
        return 1

    def __getitem__(self, index):
        with use_backend("numba"):
            return self.layer(self.x)


def test_it_runs_in_a_loaders_worker_after_the_parent_has_used_threads():
    data = InAWorker()
    expected = data[0]
    close(next(iter(DataLoader(data, num_workers=1, timeout=120)))[0], expected)


SCAN = (
    "import torch; from saccade_nb.ssm import selective_scan as s; o = torch.ones(1, 3, 1);"
    "print(s(o, o, torch.zeros(1, 1), o, o)[0].sum().item());"
)


# The gate is the quickest kernel to compile. This prints its result, and whether it was on disk.
GATE_IN_EACH_HOME = """
import os, sys, torch
from saccade_nb.ssm.backends import gated
from saccade_nb.ssm.backends._numba import launching
made, make, ones = [], launching._compiled.__wrapped__, torch.ones(1, 3, 1)
launching._compiled = lambda *arguments: made.append(make(*arguments)) or made[-1]
for os.environ["HOME"] in sys.argv[1:]:
    print(round(gated(2 * ones, 20 * ones).sum().item()), made[-1].cache_hits)
"""


def test_a_read_only_install_caches_elsewhere_or_does_without(tmp_path):
    """A file in place of each cache folder stops even root from writing there."""
    shutil.copytree(
        ROOT / "saccade_nb",
        tmp_path / "saccade_nb",
        ignore=shutil.ignore_patterns("__pycache__", "data"),
    )
    (tmp_path / "saccade_nb" / "ssm" / "backends" / "_numba" / "__pycache__").touch()
    (tmp_path / "blocked").touch()
    env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME")}
    for homes, expected in [(["blocked", "home"], "120 0\n120 0\n"), (["home"], "120 1\n")]:
        command = [sys.executable, "-c", GATE_IN_EACH_HOME, *(tmp_path / home for home in homes)]
        assert subprocess.check_output(command, cwd=tmp_path, env=env, text=True) == expected


def triple(x):
    return 3 * x


DAMAGE = {
    "emptied": lambda data: b"",
    "cut short": lambda data: data[: len(data) // 2],
    "a block of zeros": lambda data: (
        data[: len(data) // 4] + bytes(64) + data[len(data) // 4 + 64 :]
    ),
}


@pytest.mark.parametrize("files", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_cache_is_rebuilt(damage, files, tmp_path, monkeypatch):
    def was_loaded():
        kernel = launching.cached(njit)(triple)
        assert kernel(5) == 15
        return bool(kernel.stats.cache_hits)

    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    assert not was_loaded()
    (file,) = tmp_path.rglob(files)
    file.write_bytes(damage(file.read_bytes()))
    assert [was_loaded(), was_loaded()] == [False, True]


def test_a_broken_numba_falls_back_and_says_so_once(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('needs an older NumPy')")
    code = SCAN + "from saccade_nb.ssm import Mamba2; Mamba2(32)(torch.ones(1, 2, 32))"
    done = subprocess.run(
        [sys.executable, "-W", "always", "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "6.0\n") and done.stderr.count("older NumPy") == 1
