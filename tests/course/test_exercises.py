"""Every checker accepts the lesson's solution, and rejects the stub and several plausible slips."""

import re
from collections import Counter
from importlib import import_module

import pytest
from lessons import LESSONS, NOTEBOOKS, SOLUTIONS, scope_of, verdict
from wrong_answers import SLIPS

from saccade_nb.course.exercises import CASES, PARTS, PROJECTS

for part in PARTS:
    import_module(f"saccade_nb.course._cases.{part}")


def test_every_checker_has_an_exercise_and_every_exercise_a_checker():
    assert set(SOLUTIONS) == set(SLIPS) == {*CASES, *PROJECTS}


def test_no_two_exercises_share_a_name():
    code = "\n".join(cell.source for lesson in LESSONS for cell in NOTEBOOKS[lesson])
    names = Counter(re.findall(r"^check\((\w+)\)", code, re.M))
    assert [name for name, count in names.items() if count > 1] == []
    assert not CASES.keys() & PROJECTS.keys()


def test_the_course_has_ten_projects_and_some_bug_hunts():
    headings = [c.source for name in LESSONS for c in NOTEBOOKS[name] if c.cell_type == "markdown"]
    assert sum(text.startswith("## Exercise: bug hunt") for text in headings) >= 5
    assert sum(text.startswith("## Exercise: project") for text in headings) >= 10
    built = [code for name, (_, code) in SOLUTIONS.items() if name in PROJECTS]
    assert sum(10 <= len(code.splitlines()) <= 40 for code in built) >= 10


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_has_exercises_with_hints(lesson):
    text = "\n".join(cell.source for cell in NOTEBOOKS[lesson])
    count = sum(notebook == lesson for notebook, _ in SOLUTIONS.values())
    assert text.count("## Exercise") == text.count("<summary>Hint") == count >= 1


@pytest.mark.parametrize("exercise", SOLUTIONS)
def test_a_checker_accepts_the_solution_and_nothing_less(exercise):
    notebook, solution = SOLUTIONS[exercise]
    scope = scope_of(notebook)
    assert (said := verdict(scope, solution, exercise)).startswith("Correct"), said

    (stub,) = [c.source for c in NOTEBOOKS[notebook] if c.source.startswith(f"def {exercise}(")]
    start = "Not attempted" if "NotImplementedError" in stub else "Not yet"  # or it is a bug hunt
    assert verdict(scope, stub, exercise).startswith(start)

    assert len(SLIPS[exercise]) >= 3
    for right, wrong in SLIPS[exercise]:
        assert right in solution
        said = verdict(scope, solution.replace(right, wrong), exercise)
        assert said.startswith("Not yet.") and "NameError" not in said, (wrong, said)


def test_the_oracles_checker_names_the_slip():
    notebook, solution = SOLUTIONS["my_oracle"]
    for right, wrong, hint in [
        ("reader.fork()", "reader", "try each centre on reader.fork()"),
        ("best = max(", "best = min(", "highest first"),
        ("        reader.look(*best)\n", "", "look at each once it has won"),
    ]:
        assert hint in verdict(scope_of(notebook), solution.replace(right, wrong), "my_oracle")
