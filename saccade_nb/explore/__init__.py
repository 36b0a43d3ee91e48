"""Widgets for JupyterLab."""

from .bands import explore_bands, explore_tokens
from .dense import explore_overlap
from .experiments import explore_results, explore_seeds
from .explorer import Explorer
from .glimpses import explore_augmentation, explore_gaze, explore_moves, explore_target
from .paths import explore_paths
from .scans import explore_chunks, explore_discretisation, explore_memory, explore_selectivity
from .watching import watch

__all__ = [
    "watch", "explore_discretisation", "explore_memory", "explore_selectivity", "explore_chunks",
    "explore_paths", "explore_moves", "explore_target", "explore_bands", "explore_tokens",
    "explore_augmentation", "explore_gaze", "explore_overlap", "explore_seeds", "explore_results",
    "Explorer",
]
