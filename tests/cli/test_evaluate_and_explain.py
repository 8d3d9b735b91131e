"""`widemargin evaluate` and `widemargin explain`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from report_runs import MODELS, birds, run  # noqa: F401
from scipy.stats import binomtest
from sklearn import metrics

from widemargin import SVC, SVR, load, save

# ruff: noqa: F811


def test_a_classifiers_figures_are_scikit_learns(run):
    run("train birds.csv --target kind -o m.wm")
    facts, new = run("evaluate m.wm new.csv --json").facts, pd.read_csv("new.csv")
    predicted = load("m.wm").predict(new)
    assert 0.4 < facts["score"] == metrics.accuracy_score(new.kind, predicted) < 1
    assert facts["confusion"] == metrics.confusion_matrix(new.kind, predicted).tolist()
    assert facts["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(new.kind, predicted))
    ours = [[line[name] for line in facts["classes"]] for name in ("precision", "recall", "f1", "rows")]
    np.testing.assert_allclose(ours, metrics.precision_recall_fscore_support(new.kind, predicted))
    assert facts["baseline"] == {"label": "gull", "score": 14 / 40}
    interval = binomtest(facts["correct"], 40).proportion_ci(method="wilson")
    assert facts["interval"] == pytest.approx(list(interval))


def test_a_regressions_figures_are_scikit_learns(run):
    run("train birds.csv --target mass -o m.wm")
    facts, new = run("evaluate m.wm new.csv --json").facts, pd.read_csv("new.csv")
    predicted = load("m.wm").predict(new)
    assert facts["score"] == pytest.approx(metrics.r2_score(new.mass, predicted))
    assert facts["mae"] == pytest.approx(metrics.mean_absolute_error(new.mass, predicted))
    assert facts["rmse"] == pytest.approx(metrics.root_mean_squared_error(new.mass, predicted))
    assert sum(rows for *_, rows in facts["density"]["cells"]) == sum(facts["residuals"]["counts"]) == 40
    new[:1].to_csv("one.csv", index=False)
    assert "undefined" in run("evaluate m.wm one.csv").out


def test_a_one_class_model_reports_the_share_flagged(run):
    run("train birds.csv --model one-class -o m.wm")
    pd.concat([birds(3, 2).assign(wing=99.0), birds(120, 0).iloc[:1].assign(wing=1.5, bill=0.7, mass=4450)]).to_csv(
        "odd.csv", index=False
    )
    facts = run("evaluate m.wm odd.csv --json").facts
    assert (facts["score"], facts["flagged"], facts["share_flagged"]) == (None, 3, 0.75)


def test_labels_match_loosely_and_unseen_ones_count_as_wrong(run):
    run("train birds.csv --target kind -o m.wm")
    new = pd.read_csv("new.csv")
    is_right = load("m.wm").predict(new) == new.kind
    new["kind"] = " " + new.kind.str.upper()
    new.loc[:2, "kind"], new.loc[3, "kind"] = "dodo\x1b[2J", None
    new.rename(columns={"kind": "Answer", "wing": "WING"}).iloc[:, ::-1].to_csv("odd.csv", index=False)
    assert "--target" in run("evaluate m.wm odd.csv", status=1).err
    facts = run("evaluate m.wm odd.csv --target answer --json").facts
    assert facts["score"] == is_right[4:].sum() / 39
    assert (facts["unseen_labels"], facts["rows_without_target"]) == ([{"label": "dodo\x1b[2J", "rows": 3}], 1)
    assert sum(facts["confusion"][3]) == 3
    text = run("evaluate m.wm odd.csv --target answer").out
    assert "dodo" in text and "\x1b" not in text


def test_scoring_the_training_file_is_called_flattering(run):
    run("train birds.csv --target kind -o m.wm")
    assert "flatters" in run("evaluate m.wm birds.csv").err
    assert "flatters" not in run("evaluate m.wm new.csv").err


@pytest.mark.parametrize("flags", MODELS)
def test_an_explanation_adds_up_and_names_real_rows(run, flags):
    run(f"train birds.csv {flags} -o m.wm")
    accounts = run("explain m.wm new.csv --row 2-9 --top 1000 --data birds.csv --json").facts["explanations"]
    lines, predicted = Path("birds.csv").read_text().splitlines(), load("m.wm").predict(pd.read_csv("new.csv"))
    assert [account["prediction"] for account in accounts] == predicted[:8].tolist()
    for account in accounts:
        voters, total = account["training_rows"], pytest.approx(account["score"] - account["intercept"], abs=1e-6)
        if "l1" not in flags:
            assert sum(voter["contribution"] for voter in voters) == total
        if "linear" in flags or flags.endswith(" perceptron"):
            assert sum(column["contribution"] for column in account["columns"]) == total
        parts = {column["name"]: column["contribution"] for column in account["columns"]}
        assert account["base_score"] + sum(parts.values()) == pytest.approx(account["score"], abs=1e-6)
        assert parts.keys() <= set(lines[0].split(","))
        if "mass" in flags:
            assert account["score"] == pytest.approx(account["prediction"])
        if "kind" in flags:
            assert account["for"] == account["prediction"]
        for voter in voters:
            assert ",".join(voter["cells"].values()) == lines[voter["row"] - 1]
            assert voter["label"] in (None, voter["cells"]["kind"])
            if flags == "--target kind":  # an RBF vote has its own class's sign
                assert (voter["contribution"] > 0) == (voter["label"] == account["for"])
    assert "Row 4: predicted" in run("explain m.wm new.csv --data birds.csv").out


def test_row_numbers_are_lines_whatever_training_left_out(run):
    table = birds(60, 0)
    table.loc[[0, 7], "kind"] = None
    lines = table.to_csv(index=False, sep=";").splitlines()
    lines = ["Birds of the coast", "", *lines[:20], "", *lines[20:]]
    Path("gaps.csv").write_text("\n".join(lines))
    run("train gaps.csv --target kind -o m.wm")
    (account,) = run("explain m.wm gaps.csv --row 30 --top 60 --data gaps.csv --json").facts["explanations"]
    assert len(account["training_rows"]) > 10
    for row in [account, *account["training_rows"]]:
        assert ";".join(row["cells"].values()) == lines[row["row"] - 1]


def test_only_the_training_file_is_taken_as_data(run):
    run("train birds.csv --target kind -o m.wm")
    table = birds(120, 0)
    changed = [table[::-1], table[1:], table.drop(columns="wing"), table.replace({"wing": {table.wing[5]: 9.0}})]
    for other in [*changed, table.assign(kind=np.roll(table.kind, 1)), table.drop(columns="kind")]:
        other.to_csv("other.csv", index=False)
        assert "not the file that the model was" in run("explain m.wm new.csv --data other.csv", status=1).err
    pd.concat([table, birds(5, 3)]).to_csv("longer.csv", index=False)
    run("explain m.wm new.csv --data longer.csv")


def test_choosing_rows(run):
    run("train birds.csv --target kind -o m.wm")

    def rows(flags):
        return [account["row"] for account in run(f"explain m.wm new.csv --json {flags}").facts["explanations"]]

    assert (rows(""), rows("--row 9,3-4 --row 3"), rows("--row all")) == ([2, 3, 4], [9, 3, 4], list(range(2, 42)))
    assert "from 2 to 41" in run("explain m.wm new.csv --row 1", status=1).err
    assert "'x'" in run("explain m.wm new.csv --row x", status=1).err


def test_libsvm_text_is_scored_and_explained(run):
    lines = [f"{int(row.kind == 'gull')} 1:{row.wing} 3:{row.bill}" for row in birds(60, 0).itertuples()]
    Path("birds.txt").write_text("\n".join(lines) + "\n")
    run("train birds.txt -o m.wm")
    assert run("evaluate m.wm birds.txt --json").facts["is_training_file"]
    for voter in run("explain m.wm birds.txt --data birds.txt --json").facts["explanations"][0]["training_rows"]:
        assert " ".join(voter["cells"].values()) == lines[voter["row"] - 1]


def test_a_bare_estimator_takes_the_numbers_as_they_are(run):
    table = birds(120, 0)[["bill", "wing", "kind"]].assign(kind=np.arange(120) % 3)
    table.to_csv("numbers.csv", index=False)
    named, unnamed = SVC().fit(table[["wing", "bill"]], table.kind), SVR().fit(table.to_numpy()[:, :2], table.kind)
    save(named, "named.wm"), save(unnamed, "unnamed.wm")
    assert run("evaluate named.wm numbers.csv --json").facts["score"] == named.score(
        table[["wing", "bill"]], table.kind
    )
    assert "--target" in run("evaluate unnamed.wm numbers.csv", status=1).err
    score = run("evaluate unnamed.wm numbers.csv --target kind --json").facts["score"]
    assert score == pytest.approx(unnamed.score(table.to_numpy()[:, :2], table.kind))
    for voter in run("explain named.wm new.csv --data numbers.csv --json").facts["explanations"][0]["training_rows"]:
        assert voter["label"] == voter["cells"]["kind"] == str(table.kind[voter["row"] - 1])
    assert "not the file" in run("explain named.wm new.csv --data new.csv", status=1).err
    table.assign(wing=table.wing.where(table.index > 0)).to_csv("gaps.csv", index=False)
    assert "'wing' has gaps" in run("evaluate named.wm gaps.csv", status=1).err
