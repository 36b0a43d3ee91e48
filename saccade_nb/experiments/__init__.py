"""Studies that compare recipes with paired seeds: your own, and the papers' claims re-run."""

from ._results import Finding, Results, load_results
from ._runner import compare, run_experiment

__all__ = ["compare", "run_experiment", "load_results", "Results", "Finding"]
