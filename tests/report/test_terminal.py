import re

import pytest

from tests.support.summaries import summary, sweep, trial
from wattrun.report.terminal import summary_text


def stored_in(folder, **changes):
    trials = [trial(output_uri=f"{folder}/trials/default/output")]
    return summary(**{"summary_uri": f"{folder}/summary.json", "trials": trials} | changes)


def test_each_figure_stands_above_what_it_assumes():
    text = " ".join(summary_text(summary()).split())
    assert "Energy 9 kJ measured + 3 kJ estimated" in text
    assert "GPU: the board's energy counter." in text
    assert "Cost $0.0393 estimated The list price. CO2e 1.5 g estimated The region's grid." in text


@pytest.mark.parametrize("padding", range(7))
def test_lines_fit_80_columns_and_keep_each_number_with_its_unit(padding):
    text = summary_text(summary(warnings=["x" * padding + " 413 kJ" * 40]))
    assert max(map(len, text.splitlines())) <= 80
    assert len(re.findall("413 kJ", text)) == 40


def test_one_folder_is_named_and_from_where_the_user_stands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert summary_text(stored_in(tmp_path / "store/reviews/1")).splitlines()[-2:] == [
        "Folder   store/reviews/1",
        "         report.html, summary.json, trials/default/output",
    ]


def test_a_long_folder_stays_on_one_line():
    folder = "gs://acme/" + "a long-name/" * 12 + "1"
    assert f"Folder   {folder}\n" in summary_text(stored_in(folder))


def test_a_sweep_opens_with_the_choice_and_shows_each_trials_quality_in_80_columns():
    text = summary_text(sweep(["fp32", "int8", "short", "s" * 100]))
    assert text.startswith("Use int8: accuracy 0.911, no real difference.\n\nreviews, data of 2026-12-01: success")
    assert (text.count("0.891 to 0.929"), text.count("99.8% same"), text.count("out of tolerance")) == (4, 3, 1)
    assert "Rows     200,000 computed, 12,345 truncated in each trial" in text
    assert "Used     pooling=mean, max_length=64\n" in text
    assert max(len(line) for line in text.splitlines() if "s" * 100 not in line) <= 80


def test_best_without_a_choice_says_that_quality_was_not_compared():
    assert summary_text(sweep(["a", "b"], choice=None)).startswith("Quality was not compared")
