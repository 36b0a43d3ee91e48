"""Compiles our Triton kernels for a card that need not be there, and prints what each one uses.

    python tests/ssm/backends/compile_kernels.py 80 bfloat16

The operators run on CPU tensors with a stand-in for the driver, so Triton itself reads the very
arguments that a GPU would get, and specialises on them in the same way.
"""

import json
import re
import subprocess
import sys
import tempfile
from importlib import import_module
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from saccade_nb.ssm.backends._triton import operators

# (groups, channels, n): Vim-S and the plain GlobalMamba-T*; the first stage of the pyramids.
SCANS = [(1, 768, 16), (4, 96, 1)]
# (channels of the projection, of the convolution, of the gate, whether it has a norm)
LAYERS = [(1160, 640, 512, True), (1536, 768, 768, False)]


def usage(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        tool = triton.knobs.nvidia.cuobjdump.path
        text = subprocess.check_output([tool, "--dump-resource-usage", file.name], text=True)
    registers, stack = (int(re.search(rf"{key}:(\d+)", text)[1]) for key in ("REG", "STACK"))
    # Products of 32-bit integers, which as offsets would wrap around in a large tensor.
    narrow = re.findall(r"arith\.(?:muli|shli) .*i32>? loc", kernel.asm["ttir"])
    shared = kernel.metadata.shared
    return {"registers": registers, "spilled": stack, "shared": shared, "narrow": len(narrow)}


def compiled(capability, calls):
    """Each kernel that `calls`, pairs of an operator and its arguments, would launch."""
    target, found = GPUTarget("cuda", capability, 32), []
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_device=lambda: capability,
            get_current_stream=lambda device: 0,
            get_current_target=lambda: target,
        )
    )

    def compile_only(kernel, programs, *arguments, **constants):
        module, name = kernel.split(".")
        function = getattr(import_module(f"{operators.__package__}.{module}"), name)
        found.append((constants, function.warmup(*arguments, grid=(programs,), **constants)))

    operators._launch = compile_only
    for operator, arguments in calls:
        operator(*arguments)
    return found


def scan_calls(groups, channels, n, dtype, fused=True):
    time = 999 if groups == 4 else 3  # so that the pyramid's scan is cut into segments
    routes = torch.zeros(time, groups, dtype=torch.long) if fused and groups == 4 else None
    x = torch.empty(2, time, groups if routes is None else 1, channels, dtype=dtype)
    dt, A = torch.empty(groups, 2, time, channels), torch.empty(groups, channels, n)
    B, state = torch.empty(2, time, groups, n), torch.empty(2, groups, channels, n)
    D = torch.empty(groups, channels) if fused else None
    inputs = x, dt, A, B, B, D, D, routes, state
    return [(operators.scan, inputs), (operators.scan_backward, (*inputs, x, state))]


def ssd_calls(heads, width, groups, n, dtype, layer=True):
    """As the layer calls it, on slices of its projections, or else as `ssd` does."""
    inner, dt = heads * width, torch.empty(2, 3, heads, dtype=dtype if layer else torch.float32)
    wide = torch.empty(2, 3, inner + 2 * groups * n * layer, dtype=dtype)
    x, A = wide[..., :inner].unflatten(2, (heads, -1)), torch.empty(heads)
    B = torch.empty(2, 3, groups, n, dtype=dtype)
    inputs = x, dt, A, B, B, *[A if layer else None] * 2
    z = wide[..., :inner] if layer and groups > 1 else None
    states, last = operators._states_like(x, B)
    return [
        (operators.ssd, (*inputs, z, None if layer else last)),
        (operators.ssd_backward, (*inputs, states, x, last)),
    ]


def layer_calls(projected, convolved, gated, normed, dtype):
    wide, weight = torch.empty(2, 3, projected, dtype=dtype), torch.empty(4, convolved)
    x, z = wide[..., :convolved], wide[..., :gated]
    conv, gate = (x, weight, weight[0]), (z, z, torch.empty(gated) if normed else None)
    return [
        (operators.conv, conv),
        (operators.conv_backward, (*conv, x)),
        (operators.gate, gate),
        (operators.gate_backward, (*gate, z)),
    ]


if __name__ == "__main__":
    dtype = getattr(torch, sys.argv[2])
    if sys.argv[3:] == ["odd"]:
        calls = [*scan_calls(3, 1, 5, dtype, False), *layer_calls(1, 1, 1, True, dtype)]
        calls += ssd_calls(2, 1, 2, 1, dtype)
    else:
        calls = [call for sizes in SCANS for call in scan_calls(*sizes, dtype)]
        calls += [call for sizes in LAYERS for call in layer_calls(*sizes, dtype)]
        calls += ssd_calls(8, 64, 1, 64, dtype)  # MambaEye
        calls += ssd_calls(3, 65, 3, 64, torch.float32, False)  # vitmamba_tiny
    for constants, kernel in compiled(int(sys.argv[1]), calls):
        print(json.dumps({"kernel": kernel.name, **usage(kernel), **constants}))
