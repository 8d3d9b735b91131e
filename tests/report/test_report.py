"""`widemargin report`: what the page says, and how Chromium lays it out."""

import html
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report_runs import MODELS, birds, run  # noqa: F401

from widemargin import SVC, SVCCV, explain, load, save

# ruff: noqa: F811

MARKUP = '<img src=x onerror="document.title=1"></td>{{7*7}}&amp;'


def page(name="m.html"):
    return Path(name).read_text(encoding="utf-8")


@pytest.mark.parametrize("flags", MODELS)
def test_every_model_gets_a_page(run, flags):
    run(f"train birds.csv {flags} -o m.wm")
    facts, lines = run("report m.wm birds.csv --json").facts, Path("birds.csv").read_text().splitlines()
    assert facts["assessment"] == load("m.wm").assessment
    assert ('id="confusion"' in page(), 'id="residuals"' in page()) == ("kind" in flags, "mass" in flags)
    assert ("certified optimal." in page()) == ("perceptron" not in flags)
    assert ('id="curves"' in page()) == ("kind" in flags) and 'id="calibration"' not in page()
    assert sum(column["share"] for column in facts["influential_columns"]) == pytest.approx(1)
    assert bool(facts["influential_rows"]) == ("l1" not in flags)
    for row in facts["influential_rows"]:
        assert ",".join(row["cells"].values()) == lines[row["row"] - 1]
        assert row["label"] in (None, row["cells"]["kind"])
        assert f">{row['cells']['mass']}<" in page()
    assert not re.search(r"<script|<link|<img|src=|href=|url\(|@import|https?:", page())


def test_influence_is_the_mean_size_of_a_rows_vote(run):
    run("train birds.csv --target mass -o m.wm")
    model, rows = load("m.wm"), run("report m.wm --json").facts["influential_rows"]
    votes = np.zeros(120)
    for each in explain(model.estimator, model.estimator.support_vectors_, top=None):
        votes[each.rows] += np.abs(each.contributions)
    assert [row["row"] - 2 for row in rows] == np.argsort(-votes)[:10].tolist()
    assert rows[0]["share"] == pytest.approx(votes.max() / votes.sum())
    assert "cells" not in rows[0]


@pytest.mark.parametrize("flags", ["--model linear", "", "--kernel poly", "--model low-rank --rank 30", "--model auto"])
def test_the_column_that_makes_the_target_counts_most(run, flags):
    pd.read_csv("birds.csv").drop(columns="kind").to_csv("birds.csv", index=False)
    run(f"train birds.csv --target mass {flags} -o m.wm")
    first = run("report m.wm --json").facts["influential_columns"][0]
    assert first["name"] == "wing" and first["share"] > (0.7 if "linear" in flags else 0.5)


@pytest.mark.parametrize(("work", "is_ranked"), [(1e5, True), (1e4, False)])
def test_ranking_the_columns_keeps_to_its_budget(run, monkeypatch, work, is_ranked):
    run("train birds.csv --target mass -o m.wm")
    monkeypatch.setattr("widemargin._report.influence._MOST_WORK", 2 * work)
    assert bool(run("report m.wm --json").facts["influential_columns"]) == is_ranked != ("too many" in page())


def test_new_rows_are_scored_and_never_shown_as_training_rows(run):
    run("train birds.csv --target kind -o m.wm")
    facts = run("report m.wm new.csv --json").facts
    assert facts["assessment"]["score"] == run("evaluate m.wm new.csv --json").facts["score"]
    assert "cells" not in facts["influential_rows"][0] and "rows of new.csv" in page()
    assert "cells" in run("report m.wm new.csv --data birds.csv --json").facts["influential_rows"][0]


def test_a_model_without_a_score_says_so(run):
    run("train birds.csv --target kind --holdout 0 -o m.wm")
    run("report m.wm")
    assert "no rows were held out" in page()
    run("report m.wm birds.csv")
    assert "the very rows" in page()


@pytest.mark.filterwarnings("default")
def test_an_unfinished_fit_is_not_called_optimal(run):
    run("train birds.csv --target kind --set max_iter=2 -o m.wm")
    run("report m.wm")
    assert "not certified optimal" in page() and "ran out of iterations" in page()


@pytest.mark.parametrize("flags", ["--target kind", "--target mass --model linear", "--target kind --model nu"])
def test_the_tuning_map_marks_the_chosen_setting(run, flags):
    run(f"train birds.csv {flags} --tune -o m.wm")
    tuning = run("report m.wm --json").facts["tuning"]
    section = page().split('id="tuning"')[1].split("</section>")[0]
    assert section.count("<rect") == len(tuning["points"]) > 3
    (chosen,) = re.findall(r'class="chosen"><title>\w+ ([^,:]+(?:,\d+)?)', section)
    assert float(chosen.replace(",", "")) == pytest.approx(next(iter(tuning["best"].values())), rel=0.01)


def test_a_bare_estimator_gets_a_page(run):
    table = birds(120, 0)
    save(SVCCV(Cs=[1, 10], gammas=[0.1, 1]).fit(table[["wing", "bill"]], table.kind), "m.wm")
    run("report m.wm")
    assert "holds no score" in page() and 'id="tuning"' in page()
    assert run("report m.wm new.csv --target kind --json").facts["assessment"]["rows"] == 40
    save(SVC(kernel="precomputed").fit(np.eye(4), [0, 1, 0, 1]), "gram.wm")
    assert "precomputed" in run("report gram.wm", status=1).err


def test_a_failed_report_loses_nothing(run):
    run("train birds.csv --target kind -o m.wm")
    Path("m.html").write_text("last week's")
    before = Path("birds.csv").read_bytes()
    run("report m.wm --data new.csv", status=1)
    assert "overwrite" in run("report m.wm birds.csv -o birds.csv", status=1).err
    assert (page(), Path("birds.csv").read_bytes()) == ("last week's", before)


def write_awkward_page(run, target, classes):
    """Markup, control characters and long unbroken words, in every place that a user's text can reach."""
    table, name = birds(12 * classes, 0), "<i>" + "W" * 90 + "&.csv"
    table["kind"] = [f"{k % classes}{MARKUP}\x1b\u202e" + "w" * 70 for k in range(len(table))]
    table["coast"] += MARKUP
    table.rename(columns=lambda column: column + MARKUP + "m" * 60).to_csv(name, index=False)
    run(f"train --target {target} --model linear --tune -o m.wm", name)
    run("report m.wm", name)
    return name


def test_users_text_stays_text(run):
    name = write_awkward_page(run, 1, 3)
    assert not re.search("<img|<i>|\x1b|\u202e", page())
    assert "&lt;img src=x" in page() and "{{7*7}}&amp;amp;" in page()
    for command in ("evaluate m.wm", "explain m.wm"):
        said = run(command, name, *(["--data", name] if "explain" in command else []))
        assert not re.search("\x1b|\u202e", said.out + said.err)


MEASURE = """
addEventListener("load", () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, style = frame.contentWindow.getComputedStyle(page.body);
    const spills = text => {
      const [inner, outer] = [text, text.ownerSVGElement].map(each => each.getBoundingClientRect());
      return inner.left < outer.left - 1 || inner.right > outer.right + 1 || inner.bottom > outer.bottom + 1;
    };
    return {
      overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
      foreign: page.querySelectorAll("img, i, script").length,
      spilt: [...page.querySelectorAll("svg text")].filter(spills).length,
      figures: [...page.querySelectorAll("svg")].filter(svg => svg.getBoundingClientRect().width > 200).length,
      ink: +style.color.match(/\\d+/)[0],
      paper: +style.backgroundColor.match(/\\d+/)[0],
      title: page.querySelector("h1").textContent,
    };
  }));
});
"""


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_chromium_lays_awkward_pages_out_on_any_screen(run):
    frames, expected = [], []
    for target, classes, figures in [(1, 2, 3), (1, 14, 3), (5, 3, 3)]:
        write_awkward_page(run, target, classes)
        for width, scheme in [(320, "dark"), (1200, "light")]:
            style = f"width: {width}px; height: 800px; color-scheme: {scheme}"
            frames.append(f'<iframe style="{style}" srcdoc="{html.escape(page())}"></iframe>')
            expected.append((scheme, figures))
    screens = Path("screens.html").resolve()
    screens.write_text(f"<meta charset=utf-8><script>{MEASURE}</script>{''.join(frames)}", encoding="utf-8")
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={screens.parent}/profile",
    ]
    dom = subprocess.run(["chromium", *flags, "--dump-dom", screens.as_uri()], capture_output=True, timeout=120).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom.decode(), re.DOTALL)[1]))
    for screen, (scheme, figures) in zip(seen, expected, strict=True):
        assert (screen["overflow"], screen["foreign"], screen["spilt"], screen["figures"]) == (0, 0, 0, figures)
        assert MARKUP in screen["title"]
        assert (screen["ink"] - screen["paper"]) * (1 if scheme == "dark" else -1) > 150
