"""The adapter to mamba-ssm: when it cannot run, in Triton's interpreter, and on a real GPU."""

import os
import re
import subprocess
import sys
import warnings
from dataclasses import replace

import pytest
import torch
from helpers import ROOT

from saccade_nb.ssm import Mamba, Mamba2, use_backend
from saccade_nb.ssm.backends import Operation, _dispatch
from saccade_nb.ssm.backends import _mamba_ssm as cuda


@pytest.fixture
def as_on_a_gpu(monkeypatch, tmp_path):
    """`auto` prefers mamba-ssm here, and finds only the package that the test writes."""
    monkeypatch.delitem(_dispatch.BACKENDS, "numba")
    monkeypatch.setitem(_dispatch.BACKENDS, "mamba_ssm", replace(cuda.MAMBA_SSM, kernels_for="cpu"))
    monkeypatch.setattr(_dispatch, "_said", set())
    monkeypatch.syspath_prepend(tmp_path)
    for name in [name for name in sys.modules if name.startswith("mamba_ssm")]:
        monkeypatch.delitem(sys.modules, name)
    cuda._kernel.cache_clear()
    yield tmp_path / "mamba_ssm.py"
    cuda._kernel.cache_clear()


@pytest.mark.parametrize(
    ("content", "reason", "warnings_given"),
    [
        ("raise ModuleNotFoundError(name='mamba_ssm')", "not installed", 0),
        ("raise RuntimeError('undefined symbol')", "fails to import.*undefined symbol", 1),
        ("import selective_scan_cuda_that_was_not_built", "lacks a working CUDA extension", 0),
    ],
)
def test_auto_falls_back_and_the_name_is_an_error(as_on_a_gpu, content, reason, warnings_given):
    as_on_a_gpu.write_text(content)
    layers, x = [Mamba(8), Mamba2(8, 4, headdim=4)], torch.randn(1, 5, 8)
    with warnings.catch_warnings(record=True, action="always") as said:
        outputs = [layer(x) for layer in layers * 2]
    assert [bool(re.search(reason, str(each.message))) for each in said] == [True] * warnings_given
    for layer, y in zip(layers, outputs):
        with use_backend("torch"):
            assert torch.equal(layer(x), y)
        with use_backend("mamba_ssm"), pytest.raises(ValueError, match=reason):
            layer(x)


@pytest.mark.parametrize(
    "extension",
    ["import selective_scan_cuda", "selective_scan_cuda = None"],
    ids=["release", "dev"],
)
def test_each_scan_is_asked_for_separately(as_on_a_gpu, extension):
    """As mamba-ssm is laid out when its extension was not built."""
    files = {
        "__init__": "from mamba_ssm.ops.selective_scan_interface import selective_scan_fn",
        "ops/selective_scan_interface": f"{extension}\nselective_scan_fn = print",
        "ops/triton/ssd_combined": "mamba_chunk_scan_combined = print",
    }
    for name, content in files.items():
        file = as_on_a_gpu.with_suffix("") / f"{name}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
    assert cuda._kernel("ssd") is print
    assert "lacks a working CUDA extension" in cuda._kernel("selective_scan")
    assert "mamba_ssm" not in sys.modules
    with warnings.catch_warnings(action="error"):
        Mamba(8)(torch.randn(1, 5, 8))


@pytest.mark.parametrize(
    ("scan", "shape", "dtype", "n", "reason"),
    [
        ("ssd", (1, 9, 2, 4), torch.float64, 4, "float64"),
        ("ssd", (64, 2**16, 8, 64), torch.float32, 4, "2^31"),
        ("ssd", (40_000, 65, 1, 1), torch.float32, 4, "65,535"),
        ("selective_scan", (1, 9, 4), torch.float32, 257, "256"),
    ],
)
def test_the_kernels_limits(scan, shape, dtype, n, reason, monkeypatch):
    monkeypatch.setattr(cuda, "_kernel", lambda scan: print)
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    x = torch.empty(shape, dtype=dtype, device="meta")
    assert "need CUDA" in cuda.obstacle(scan, x, n)
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert reason in cuda.obstacle(scan, x, n)
    assert cuda.obstacle(scan, x[:1, :9].float(), 4) is None


CASES = [
    sys.executable,
    "-m",
    "pytest",
    "-q",
    "--tb=short",
    "tests/ssm/backends/mamba_ssm_cases.py",
]


@pytest.mark.full
def test_the_real_kernels_in_the_interpreter():
    source = ROOT / ".tools" / "mamba_ssm"
    assert source.is_dir(), "run make test-full, which installs mamba-ssm"
    path = os.pathsep.join(filter(None, [str(source), os.environ.get("PYTHONPATH")]))
    env = {"TRITON_INTERPRET": "1", "MAMBA_DETERMINISTIC": "1", "PYTHONPATH": path}
    assert subprocess.run(CASES, cwd=ROOT, env=os.environ | env).returncode == 0


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_the_real_kernels_on_a_gpu():
    if why := cuda.MAMBA_SSM.absent(Operation.SSD):
        pytest.skip(why)
    assert subprocess.run(CASES, cwd=ROOT).returncode == 0
