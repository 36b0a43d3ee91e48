"""Vision transformers converted to Mamba. `saccade_nb.convert_vit` makes one."""

from .mixer import ScanMixer
from .model import ViTMamba

__all__ = ["ScanMixer", "ViTMamba"]
