"""Recipes, the training loop and evaluation."""

from .evaluation import Report, evaluate
from .loop import Run
from .recipes import Recipe
from .runs import train

__all__ = ["Recipe", "Report", "Run", "evaluate", "train"]
