"""The operations that layers are made of, the ways to compute them, and the choice among those."""

from ._backend import Operation as Operation
from ._dispatch import fused_as as fused_as
from ._dispatch import kernel_for as kernel_for
from ._dispatch import recomputed as recomputed
from ._dispatch import recomputed_on_a_gpu as recomputed_on_a_gpu
from ._dispatch import resolve_backend as resolve_backend
from ._dispatch import tallying_scans as tallying_scans
from ._dispatch import use_backend as use_backend
from ._operations import Projection as Projection
from ._operations import RMSNorm as RMSNorm
from ._operations import biased_attention as biased_attention
from ._operations import causal_conv as causal_conv
from ._operations import conv_silu as conv_silu
from ._operations import gated as gated
from ._operations import precise as precise
from ._operations import project as project
from ._operations import routes_with_skip as routes_with_skip
from ._operations import scan_with_skip as scan_with_skip
from ._operations import selective_scan as selective_scan
from ._operations import ssd as ssd
from ._operations import ssd_with_skip as ssd_with_skip
from ._dispatch import backend_on as backend_on
