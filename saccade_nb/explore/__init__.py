"""Widgets for JupyterLab."""

from .bands import explore_bands
from .paths import explore_paths
from .watching import watch

__all__ = ["explore_bands", "explore_paths", "watch"]
