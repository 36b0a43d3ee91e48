"""State space models: the two scans and the two layers."""

from .backends import selective_scan, ssd, use_backend
from .layers import Mamba, Mamba2

__all__ = ["Mamba", "Mamba2", "selective_scan", "ssd", "use_backend"]
