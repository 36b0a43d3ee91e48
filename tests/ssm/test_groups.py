"""With groups, each run of heads has its own B, C and norm, as in mamba-ssm."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from helpers import close

from saccade_nb.ssm import Mamba2, ssd, use_backend
from saccade_nb.ssm.backends._torch import ssd_by_matmuls

BACKENDS = ["reference", "torch", "numba"]
SCANS = {name: partial(ssd, chunk_size=8, backend=name) for name in BACKENDS}
SCANS["matmuls"] = partial(ssd_by_matmuls, chunk_size=8)


def by_definition(x, dt, A, B, C, h):
    group, outputs = torch.arange(len(A)) // (len(A) // B.shape[2]), []
    for t in range(x.shape[1]):
        write = torch.einsum("bh,bhp,bhn->bhpn", dt[:, t], x[:, t], B[:, t, group])
        h = (dt[:, t] * A).exp()[..., None, None] * h + write
        outputs.append(torch.einsum("bhpn,bhn->bhp", h, C[:, t, group]))
    return torch.stack(outputs, 1), h


@pytest.mark.parametrize("groups", [1, 2, 6])
@pytest.mark.parametrize("scan", SCANS.values(), ids=SCANS)
def test_the_scan_and_its_gradients(scan, groups):
    x, dt, A = torch.randn(2, 37, 6, 5), torch.rand(2, 37, 6), -torch.rand(6)
    inputs = [x, dt, A, *torch.randn(2, 2, 37, groups, 3), torch.randn(2, 6, 5, 3)]
    inputs, both = [each.clone().requires_grad_() for each in inputs], []
    for y, state in [scan(*inputs), by_definition(*inputs)]:
        both.append([y, state, *torch.autograd.grad(y.sin().sum() + state.sin().sum(), inputs)])
    for ours, expected in zip(*both):
        close(ours, expected)


def grouped_layer():
    layer = Mamba2(12, 3, headdim=4, ngroups=2, chunk_size=4, dt_max=1.0)
    for weight in (layer.D, layer.norm.weight):
        weight.data.normal_()
    return layer


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_layer_whole_and_in_pieces(backend):
    layer, tokens = grouped_layer(), torch.randn(2, 9, 12)
    z, xBC, dt = layer.in_proj(tokens).split([24, 36, 6], -1)
    x, B, C = F.silu(layer.conv1d(F.pad(xBC.mT, (3, 0))).mT).split([24, 6, 6], -1)
    x, B, C = x.reshape(2, 9, 6, 4), B.reshape(2, 9, 2, 3), C.reshape(2, 9, 2, 3)
    y, _ = by_definition(x, F.softplus(dt + layer.dt_bias), -layer.A_log.exp(), B, C, 0)
    halves = ((y + layer.D[:, None] * x).flatten(2) * F.silu(z)).chunk(2, -1)
    normed = torch.cat([F.rms_norm(half, [12], eps=1e-5) for half in halves], -1)
    expected = layer.out_proj(normed * layer.norm.weight)
    with use_backend(backend):
        first, state = layer.step(tokens[:, :2])
        close(torch.cat([first, layer.step(tokens[:, 2:], state)[0]], 1), expected)
        close(layer(tokens), expected)


@pytest.mark.full
@pytest.mark.filterwarnings("ignore")
def test_the_layer_in_onnx(tmp_path):
    from onnxruntime import InferenceSession

    layer, x, file = grouped_layer().eval(), torch.randn(2, 9, 12), tmp_path / "layer.onnx"
    torch.onnx.export(layer, (x,), file, dynamo=True, verbose=False)
    (y,) = InferenceSession(file).run(None, {"x": x.numpy()})
    close(torch.from_numpy(y), layer(x))


def test_groups_that_do_not_divide_the_heads_are_refused():
    with pytest.raises(ValueError, match="ngroups=4 does not divide the 6 heads"):
        Mamba2(12, headdim=4, ngroups=4)
    x, B = torch.zeros(1, 2, 6, 4), torch.zeros(1, 2, 4, 3)
    with pytest.raises(ValueError, match="6 heads do not split into 4 groups"):
        ssd(x, x[..., 0], torch.zeros(6), B, B)
