"""How long each widget takes to redraw when its last slider moves."""

import statistics
import time

import numpy as np

from saccade_nb import explore


def redraw_seconds(widget: explore.Explorer) -> float:
    slider, seconds = list(widget.controls.values())[-1], []
    if hasattr(slider, "options"):
        values = np.resize(slider.options, 10)
    else:
        values = np.linspace(slider.min, slider.max, 10)
        values = slider.base**values if hasattr(slider, "base") else values.round().astype(int)
    for value in values.tolist():
        start, slider.value = time.perf_counter(), value
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds)


if __name__ == "__main__":
    for name in (name for name in explore.__all__ if name.startswith(("explore_", "watch"))):
        print(f"{name:24} {redraw_seconds(getattr(explore, name)()):.2f} s")
