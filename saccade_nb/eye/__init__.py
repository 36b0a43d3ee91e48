"""MambaEye: scan paths, glimpses, the model, its losses and the loop that reads."""

from ..ssm.backends._glimpse import fuse_glimpses_of
from .glimpses import glimpse
from .losses import plain_loss, scheduled_loss
from .model import MambaEye
from .paths import PATHS, register_path, scan_path
from .reading import Reader
from .task import GlimpsePrediction, GlimpseTask

__all__ = [
    "GlimpsePrediction", "GlimpseTask", "MambaEye", "PATHS", "Reader", "glimpse", "plain_loss",
    "register_path", "scan_path", "scheduled_loss",
]

fuse_glimpses_of(MambaEye)
