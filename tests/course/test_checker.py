"""What `check` says to each kind of mistake, in an exercise and in a project."""

import math

import pytest
import torch
import torch.nn.functional as F
from IPython.core.formatters import DisplayFormatter

from saccade_nb.course.exercises import CASES, PROJECTS, Wrong, check, expect


def _case():
    x = torch.randn(20, 30)
    return (x,), x


def _stages(answer):
    yield "small"
    x = torch.randn(3)
    expect(answer(x).clone(), x)
    yield "large"
    x = torch.randn(20, 30)
    expect(answer(x), x)


@pytest.fixture(params=["exercise", "project"])
def said(request, monkeypatch, capsys):
    """What `check` prints, where the task is to return the argument."""
    table, entry = (CASES, _case) if request.param == "exercise" else (PROJECTS, _stages)
    monkeypatch.setitem(table, "<lambda>", entry)

    def say(answer):
        verdict, text = check(answer), capsys.readouterr().out
        assert text == f"{verdict.report}\n" and bool(verdict) == text.startswith("Correct")
        return text

    return say


def test_the_result_is_true_only_for_a_pass_and_adds_nothing_to_a_cell(capsys):
    def attempt(body):
        def half_life(dt, A):
            return body(dt, A)

        return check(half_life)

    def blank(dt, A):
        raise NotImplementedError

    found = [attempt(f) for f in (lambda dt, A: -math.log(2) / (dt * A), lambda dt, A: dt, blank)]
    assert [bool(verdict) for verdict in found] == [True, False, False]
    assert [verdict.attempted for verdict in found] == [True, True, False]
    capsys.readouterr()
    assert DisplayFormatter().format(found[0]) == ({}, {}) and capsys.readouterr().out == ""


def test_a_missing_return_is_named(said):
    assert "returned None" in (text := said(lambda x: None)) and "Error" not in text


def test_a_wrong_shape_is_named_with_the_right_one(said):
    assert "shape (30, 20), expected (20, 30)" in said(lambda x: x.t())


def test_an_exception_comes_with_the_readers_line(said):
    def helper(x):
        return F.layer_norm(x, [7])

    text = said(lambda x: helper(x))
    assert "raised RuntimeError" in text and "in helper:\n    return F.layer_norm(x, [7])" in text


def test_an_operation_that_torch_lacks_is_not_taken_for_the_stub(said):
    assert said(lambda x: (x > 0).softmax(0)).startswith("Not yet.")


def test_other_arguments_are_named(said):
    assert "keep the stub's arguments" in said(lambda x, y: x)


@pytest.mark.parametrize("value", ["seven", {}, [torch.ones(2), torch.ones(3)], print, iter([])])
def test_a_value_that_is_no_tensor_gets_a_sentence(said, value):
    text = said(lambda x: value)
    assert "Error" not in text and ("should give a tensor" in text or "not what the ex" in text)


def test_a_large_tensor_is_summarised(said):
    text = said(
        lambda x: x if x.ndim == 1 else x.index_put(tuple(torch.tensor([4, 9])), x.max() + 9)
    )
    assert "differ most at [4, 9]" in text and len(text) < 400


def test_changing_the_arguments_fools_nothing(said):
    assert said(lambda x: x.zero_()).startswith("Not yet.")
    assert said(lambda x: (x.clone(), x.zero_())[0]).startswith("Correct")


def test_counts_are_exact_and_infinities_compare():
    expect(torch.tensor([-math.inf, 1.0]), torch.tensor([-math.inf, 1.0]))
    for actual, expected in [(5001, 5000), (math.nan, 1.0), (1 + 1j, 1 - 1j), (0.0, math.inf)]:
        with pytest.raises(Wrong):
            expect(actual, expected)
