"""Recipes, the training loop and evaluation."""

from ..tasks.scoring import Report
from ._session import Run
from .evaluation import Sweep, evaluate, sweep
from .recipes import Recipe
from .runs import train

__all__ = ["Recipe", "Report", "Run", "Sweep", "evaluate", "sweep", "train"]
