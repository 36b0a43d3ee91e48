"""Widgets for JupyterLab."""

from .paths import explore_paths
from .watching import watch

__all__ = ["explore_paths", "watch"]
