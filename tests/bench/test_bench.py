"""The benchmark runs and is honest. No test judges a time."""

import json
import sys

import pytest
import torch

from saccade_nb.bench import report
from saccade_nb.bench.timing import peak_megabytes
from saccade_nb.cli import main


@pytest.mark.full
def test_a_quick_run_has_every_row(capsys):
    assert main(["bench", "--quick", "--json"]) == 0
    results = json.loads(capsys.readouterr().out)
    assert len([row for row in results["rows"] if row["target"]]) >= 15
    assert all(row["ours"] > 0 and row["theirs"] > 0 for row in results["rows"])
    assert results["machine"]["threads"] == torch.get_num_threads()
    assert f"torch {results['machine']['versions']['torch']}" in report.as_markdown(results)


def test_a_missing_rival_is_skipped_with_a_note(monkeypatch):
    monkeypatch.setitem(sys.modules, "mambapy", None)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    for slow in ["compare_folder", "compare_start"]:
        monkeypatch.setattr(report, slow, lambda scale: [])
    notes = []
    results = report.run_bench(quick=True, say=notes.append)
    assert sum("pip install" in note for note in notes) == 2
    assert not any(row["work"].startswith("Mamba layer") for row in results["rows"])


def test_a_rival_with_another_result_is_refused(monkeypatch):
    monkeypatch.setattr(report, "_with_weights", lambda rival, ours: rival)
    with pytest.raises(FloatingPointError, match="differs from ours"):
        next(report.compare_mamba2(report.Scale(64, 0)))


def test_the_gpu_rows_on_a_cpu():
    assert [row.against for row in report.compare_gpu(report.Scale(64, 0), "cpu")] == ["torch"] * 2


def test_peak_memory_is_the_peak_and_not_the_sum():
    assert peak_megabytes(lambda: [torch.empty(n).numel() for n in (500_000, 250_000)]) == 2.0


def test_targets_point_the_right_way():
    assert [report.Comparison("", "", 1, t, "ms", 2).met for t in (1.9, 2.1)] == [False, True]
    assert [report.Comparison("", "", t, 1, "ms", 2, faster=False).met for t in (1.9, 2.1)] == [
        True,
        False,
    ]
