"""What `make gpu-check` runs: the GPU tests, the figures for the speed page, and the doctor.

It takes under ten minutes, and writes its report after every step, so a run that is cut short
keeps all that it had found.
"""

import argparse
import json
import os
import subprocess
import sys
import threading
import time
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parent.parent
FIGURES = ROOT / "saccade_nb" / "data" / "gpu.json"
TESTS = [
    "tests/ssm/backends/test_triton.py",
    "tests/ssm/backends/test_mamba_ssm.py",
    "tests/test_gpu.py",
]
# Seconds from the start, by which the tests must end, the last measurement begin, and all stop.
TESTS_END, LAST_START, END = 200, 420, 570


def run_tests(on_gpu, seconds):
    """What is wrong, or None. Most of their time goes on compiling, so they use several cores."""
    if not all(map(find_spec, ["pytest", "xdist", "hypothesis"])):
        return "the tests did not run: pip install pytest pytest-xdist hypothesis"
    choice = ["-n", "auto", "--maxprocesses", "12"] if on_gpu else ["-m", "cuda"]
    try:
        done = subprocess.run(
            [sys.executable, "-m", "pytest", "-q", "--tb=short", *choice, *TESTS],
            cwd=ROOT,
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            timeout=seconds,
        )
    except subprocess.TimeoutExpired:
        return "the tests ran out of time: run this again, now that their kernels are compiled"
    return "some tests failed" if done.returncode else None


def main(out):
    start = time.monotonic()
    import torch

    from saccade_nb.bench._doctor import as_text, examine
    from saccade_nb.bench._gpu_check import as_markdown, check_gpu
    from saccade_nb.bench.timing import machine

    on_gpu, problems = torch.cuda.is_available(), []
    out = out or (FIGURES if on_gpu else None)
    report = {"format_version": 1, "machine": machine(), "finished": False, "problems": problems}
    if not on_gpu:
        problems.append("there is no CUDA GPU, so this was a rehearsal")

    def save():
        if out:
            out.with_suffix(".part").write_text(json.dumps(report, indent=1) + "\n", "utf-8")
            out.with_suffix(".part").replace(out)

    def give_up():
        print(
            f"Stopped after {END} s. What was found is in {out}.", *problems, sep="\n", flush=True
        )
        os._exit(1)

    alarm = threading.Timer(start + END - time.monotonic(), give_up)
    alarm.daemon = True
    alarm.start()
    problems += filter(None, [run_tests(on_gpu, start + TESTS_END - time.monotonic())])
    save()
    for table, name, row in check_gpu(start + LAST_START - time.monotonic()):
        report.setdefault(table, {})[name] = row
        problems += [f"{name}: {row[key]}" for key in ("fault", "skipped") if key in row]
        save()
    print(as_markdown(report), flush=True)
    doctor = examine()
    problems += [fault["problem"] for fault in doctor["faults"]]
    report |= {"doctor": doctor, "finished": True}
    save()
    print(as_text(doctor))
    if out == FIGURES:
        print(f"Wrote {FIGURES.name}. To show it: make refresh NB=nbs/reference/speed.ipynb")
    print(f"Took {time.monotonic() - start:.0f} s.", *problems or ["All is well."], sep="\n")
    return bool(problems)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help=f"the report's file (with a GPU, {FIGURES.name})")
    sys.exit(main(parser.parse_args().out))
