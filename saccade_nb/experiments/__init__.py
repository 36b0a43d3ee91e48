"""The papers' claims, re-run with small models."""

from .findings import Finding, Results, load_results
from .runner import run_experiment

__all__ = ["run_experiment", "load_results", "Results", "Finding"]
