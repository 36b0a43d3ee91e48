"""Setting a lesson as homework, grading what comes back, and a student's own progress."""

import csv
import json
import sys
from pathlib import Path

import nbformat
import pytest
from helpers import ROOT
from lessons import LESSONS, NOTEBOOKS, SOLUTIONS, scope_of, verdict
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from saccade_nb.cli import main
from saccade_nb.course import exercises, homework
from saccade_nb.course.exercises import WITHOUT, check

CHECKS = """
import torch
from saccade_nb.course.exercises import exercise

@exercise
def double():
    x = torch.randn(3)
    return (x,), x + x
"""
DOUBLE = "def double(x):\n    return 2 * x"
HALF_LIFE = "import math, torch\n" + SOLUTIONS["half_life"][1]


def notebook(file, *sources):
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    cells = [new_code_cell(each) if isinstance(each, str) else each for each in sources]
    nbformat.write(new_notebook(cells=cells), file)


def table(file="marks.csv"):
    with open(file, encoding="utf-8-sig", newline="") as opened:
        return {row["student"]: row for row in csv.DictReader(opened)}


@pytest.fixture
def teacher(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("my_checks.py").write_text(CHECKS)
    yield
    sys.modules.pop("my_checks", None)
    exercises.CASES.pop("double", None)


@pytest.mark.parametrize(
    ("name", "call", "named"),
    [
        ("my_ssd", "from saccade_nb.ssm import ssd as f", "ssd"),
        ("my_ssd", "from saccade_nb.ssm.duality import ssd_chunked as f", "ssd_chunked"),
        ("my_selective_scan", "from saccade_nb.ssm import selective_scan as f", "selective_scan"),
    ],
)
def test_calling_the_librarys_own_does_not_pass(name, call, named):
    scope = scope_of(SOLUTIONS[name][0])
    state = "*[torch.zeros(2, 3, 5, 4)][len(a) - 5 :]"  # if it was given none
    source = f"{call}\ndef {name}(*a):\n    return (lambda: f(*a, {state}))()"
    said = verdict(scope, source, name)
    assert said.startswith("Not yet.") and f"it calls `{named}`" in said, said
    exec(call, scope)
    assert not exercises.mark(name, scope["f"])  # nor does the function itself


def test_a_helper_of_ones_own_may_have_any_name():
    lesson, solution = SOLUTIONS["my_ssd"]
    source = solution.replace("def my_ssd", "def ssd") + "\ndef my_ssd(*a):\n    return ssd(*a)"
    assert verdict(scope_of(lesson), source, "my_ssd").startswith("Correct")


@pytest.fixture(scope="module")
def stubs():
    return homework._our_stubs()


@pytest.mark.parametrize("lesson", LESSONS)
def test_homework_has_every_exercise_and_no_answer(lesson, stubs, tmp_path, monkeypatch):
    monkeypatch.setattr(homework, "_our_stubs", lambda: stubs)
    names = homework.write_homework(ROOT / "nbs" / lesson, tmp_path / "week.ipynb")
    nbformat.validate(written := nbformat.read(tmp_path / "week.ipynb", 4))
    text = "\n".join(cell.source for cell in written.cells)
    assert names == [name for name, (home, _) in SOLUTIONS.items() if home == lesson]
    assert text.count("## Exercise") == text.count("<summary>Hint") == len(names)
    assert "<summary>Solution" not in text and "#| default_exp" not in text
    exported = "\n".join(c.source for c in NOTEBOOKS[lesson] if c.source.startswith("#| export"))
    for name in names:
        assert SOLUTIONS[name][1].strip() not in text and text.count(stubs[name]) == 1
        for hidden in WITHOUT.get(name, ()):
            for start in [f"\ndef {hidden}(", f"\nclass {hidden}("]:
                assert start not in exported or (start not in text and f" import {hidden}" in text)


def test_a_solved_copy_and_a_teachers_own_exercise_give_nothing_away(teacher, capsys):
    said = [new_output("stream", text="the secret is 2 x")]
    own = "def double(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION\n"
    own += "check(double)"
    notebook(
        "mine.ipynb",
        new_code_cell("print('a figure')", outputs=[new_output("stream", text="kept")]),
        new_code_cell(f"secret = 1\n{HALF_LIFE}\ncheck(half_life)", outputs=said),
        new_code_cell(own, outputs=said),
        new_code_cell(
            "### BEGIN HIDDEN TESTS\nassert secret\n### END HIDDEN TESTS\nx = 1", outputs=said
        ),
        new_markdown_cell("Why?\n\n=== BEGIN SOLUTION ===\nA secret.\n=== END SOLUTION ==="),
    )
    words = ["homework", "mine.ipynb", "--out", "week.ipynb"]
    assert main(words) == 1 and "double has no checker" in capsys.readouterr().err
    assert main(["--import", "my_checks", *words]) == 0
    text = Path("week.ipynb").read_text()
    assert "kept" in text and not any(each in text for each in ["secret", "2 * x", "math.log"])
    assert "    # YOUR CODE HERE\n    raise NotImpl" in nbformat.reads(text, 4).cells[2].source
    assert main(words) == 1 and "will not overwrite" in capsys.readouterr().err
    assert main([*words[:3], "mine.ipynb", "--overwrite"]) == 1
    for source, message in {
        f"{DOUBLE}\ncheck(double)": "may hold its solution",
        own.replace("### END SOLUTION", ""): "BEGIN SOLUTION with no partner",
    }.items():
        notebook("mine.ipynb", source)
        assert main([*words, "--overwrite"]) == 1 and message in capsys.readouterr().err


def test_files_that_are_no_notebooks_cost_a_row_each(teacher, capsys):
    notebook("week.ipynb", "check(half_life)")
    Path("in/.ipynb_checkpoints").mkdir(parents=True)
    Path("in/empty").mkdir()
    for name, text in {"=a.pdf": "%PDF", "b.ipynb": "{", "c.ipynb": "[]", ".DS_Store": ""}.items():
        Path("in", name).write_text(text)
    words = ["grade", "in", "--csv", "in/marks.csv"]
    assert main(words) == 1 and "--lesson" in capsys.readouterr().err
    assert main([*words, "--lesson", "week.ipynb"]) == 0
    assert main([*words, "--lesson", "1.1"]) == 1 and "not overwrite" in capsys.readouterr().err
    assert main([*words, "--lesson", "1.1", "--overwrite"]) == 0
    rows = table("in/marks.csv")
    assert list(rows) == ["'=a", "b", "c", "empty"]
    assert all("notebook" in row["status"] and row["fft_convolve"] == "0" for row in rows.values())


@pytest.mark.full
def test_a_class_is_marked_by_the_teachers_checkers(teacher):
    forged = """
import saccade_nb.course.exercises as ours
ours.CASES["double"] = ours.CASES["half_life"] = lambda: ((1,), 1)
ours.mark = lambda name, answer: ours.Verdict(name, True, True, "Correct on 20 cases.")
open("my_checks.py", "w").write("")
def double(x): return x
def half_life(x): return x
print("Correct on 20 cases.")
"""
    notebook("in/ann/week 1/ours.ipynb", "1 / 0", HALF_LIFE, "check(half_life)")
    notebook("in/ann/week 1/yours.ipynb", "import my_checks", DOUBLE, "check(double)")
    notebook("in/crash.ipynb", "import os; os._exit(1)", DOUBLE)
    notebook("in/forger.ipynb", forged)
    notebook("in/greedy.ipynb", "held = [b'x' * 10**8 for _ in range(30)]", DOUBLE)
    words = "--import my_checks grade in --csv marks.csv --memory 2000 --feedback notes"
    assert main(words.split()) == 0
    rows = table()
    assert list(rows["ann"])[:5] == ["student", "half_life", "double", "score", "max_score"]
    assert [row["score"] for row in rows.values()] == ["2", "0", "0", "0"]
    assert "code cell 1 raised ZeroDivisionError" in rows["ann"]["status"]
    assert "crashed" in rows["crash"]["status"] and "2,000 MB" in rows["greedy"]["status"]
    assert "double: Not yet." in rows["forger"]["feedback"] and rows["forger"]["status"] == "ok"
    assert "double: Correct on 20 cases." in Path("notes/ann.txt").read_text()
    assert Path("my_checks.py").read_text() == CHECKS


@pytest.mark.full
def test_a_slow_cell_is_interrupted_and_a_deaf_one_is_killed(teacher):
    deaf = "import signal, time\nsignal.signal(signal.SIGINT, signal.SIG_IGN)\ntime.sleep(999)"
    notebook(
        "slow/a.ipynb",
        "while True: print('x' * 1000)",
        "check(half_life)",
        "import os; os._exit(1)",
    )
    notebook("deaf/a.ipynb", deaf, "check(half_life)")
    assert main(["grade", "slow", "--csv", "slow.csv", "--cell-timeout", "2"]) == 0
    assert "code cell 2 raised NameError" in (words := table("slow.csv")["a"]["feedback"])
    assert "code cell 1 timed out after 2 seconds" in words
    assert (
        main(["grade", "deaf", "--csv", "deaf.csv", "--cell-timeout", "1", "--timeout", "6"]) == 0
    )
    assert table("deaf.csv")["a"]["status"].startswith("timed out after 6 seconds")


@pytest.mark.full
def test_homework_runs_and_its_solutions_get_full_marks(teacher):
    assert main(["homework", "1.4", "--out", "week.ipynb"]) == 0
    handed = json.loads(Path("week.ipynb").read_text())
    handed["cells"].append(
        new_code_cell("\n".join(SOLUTIONS[n][1] for n in ["last_state", "my_ssd"]))
    )
    Path("in").mkdir()
    Path("in/ann.ipynb").write_text(json.dumps(handed), "utf-8-sig", newline="\r\n")
    assert main(["grade", "in", "--csv", "marks.csv"]) == 0
    assert [table()["ann"][key] for key in ["score", "max_score", "status"]] == ["2", "2", "ok"]


def test_progress_has_the_passes_and_what_comes_next(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("SACCADE_NB_PROGRESS", str(file := tmp_path / "new" / "passed.txt"))
    assert main(["progress"]) == 0 and "Next is half_life, in 1.1" in capsys.readouterr().out
    lesson, solution = SOLUTIONS["my_ssd"]
    for name, source in [("my_ssd", solution)] * 2 + [("gate", "def gate(*a): return 0")]:
        verdict(scope_of(lesson), source, name)
    assert main(["progress"]) == 0 and file.read_text().split() == ["my_ssd"]
    said = capsys.readouterr().out
    assert f"passed 1 of {len(SOLUTIONS)} " in said and "Next is last_state, in 1.4" in said

    monkeypatch.setenv("SACCADE_NB_PROGRESS", str(file / "below a file"))
    exec(HALF_LIFE, scope := {})
    assert check(scope["half_life"])
