"""MambaEye: scan paths, glimpses, the model and its losses."""

from .glimpses import glimpse
from .losses import plain_loss, scheduled_loss
from .model import MambaEye
from .paths import PATHS, scan_path
from .task import GlimpsePrediction, GlimpseTask

__all__ = [
    "GlimpsePrediction", "GlimpseTask", "MambaEye", "PATHS", "glimpse", "plain_loss",
    "scan_path", "scheduled_loss",
]
