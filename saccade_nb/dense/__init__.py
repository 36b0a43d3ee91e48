"""Detection and segmentation on the pyramid backbones."""

from .detection import Detections
from .maskrcnn import MaskRCNN
from .metrics import DetectionReport, SegmentationReport
from .segmentation import Segmentation
from .upernet import UPerNet

__all__ = [
    "DetectionReport", "Detections", "MaskRCNN", "Segmentation", "SegmentationReport", "UPerNet",
]
