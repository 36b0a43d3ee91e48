"""Detection and segmentation on the pyramid backbones."""

from .maskrcnn import MaskRCNN
from .metrics import DetectionReport, SegmentationReport
from .tasks import Detections, Segmentation
from .upernet import UPerNet

__all__ = [
    "DetectionReport", "Detections", "MaskRCNN", "Segmentation", "SegmentationReport", "UPerNet",
]
