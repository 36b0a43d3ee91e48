"""State space models: the two scans, the two layers and the stack."""

from .backends import selective_scan, ssd, use_backend
from .layers import Mamba, Mamba2
from .stack import Stack

__all__ = ["Mamba", "Mamba2", "Stack", "selective_scan", "ssd", "use_backend"]
