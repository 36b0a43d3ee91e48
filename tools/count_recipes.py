"""Counts every paper recipe on fake CUDA tensors, and writes saccade_nb/data/recipe_memory.json.

Name some recipes to count only those again.
"""

import gc
import json
import sys

from saccade_nb.bench import counting
from saccade_nb.bench._samples import paper_recipes, work_of
from saccade_nb.inputs.images import DATA


def count(recipe):
    counts, memory = counting._counts_and_memory(recipe, 1)
    row = {"pictures": counting.pictures_at_once(recipe), "operations": counts.operations}
    return row | {"saved_bytes": counts.saved_bytes, **memory._asdict()}


if __name__ == "__main__":
    gc.freeze()  # or every collection would walk through all that was imported
    recipes, done = paper_recipes(), {}
    rows = counting.stored_counts() if sys.argv[1:] else {}
    for name in sys.argv[1:] or recipes:
        if (work := work_of(recipes[name])) not in done:
            done[work] = count(recipes[name])
        rows[name] = row = done[work]
        print(f"{name}: {row['total'] / 1e9:.1f} GB with {row['pictures']} images", flush=True)
        text = json.dumps({"format_version": 1, "recipes": dict(sorted(rows.items()))}, indent=1)
        (DATA / "recipe_memory.json").write_text(text + "\n", "utf-8")
