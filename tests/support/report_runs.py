"""Small tables, and the command run on them in this process."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from widemargin._cli.app import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a folder that holds birds.csv and new.csv, and requires the exit status."""
    monkeypatch.chdir(tmp_path)
    birds(120, 0).to_csv("birds.csv", index=False)
    birds(40, 1).to_csv("new.csv", index=False)

    def command(line, *more, status=0):
        with pytest.raises(SystemExit) as end:
            main([*line.split(), *more])
        out, err = capsys.readouterr()
        assert (end.value.code or 0) == status, err
        return SimpleNamespace(out=out, err=err, facts=json.loads(out) if "--json" in line and not status else None)

    return command


def birds(count, seed):
    """Three overlapping kinds, and a mass far from zero, so that scaled units would show."""
    random, kind = np.random.default_rng(seed), np.arange(count) % 3
    wing, bill = random.normal([1.5 * kind, 2.0 * (kind == 1)]).round(2)
    return pd.DataFrame(
        {
            "kind": np.array(["gull", "rest", "tern"])[kind],
            "wing": wing,
            "bill": bill,
            "coast": random.choice(["east", "west", "north"], count),
            "mass": (4000 + 300 * wing + 50 * random.normal(size=count)).round(1),
        }
    )


MODELS = [
    "--target kind",
    "--target kind --kernel linear",
    "--target kind --model nu",
    "--target kind --model linear",
    "--target kind --model linear --set penalty=l1",
    "--target kind --model linear --set multi_class=crammer_singer",
    "--target kind --model low-rank --rank 30",
    "--target kind --model perceptron",
    "--target kind --model kernel-perceptron",
    "--target mass",
    "--target mass --model nu",
    "--target mass --model linear",
    "--target mass --model low-rank --rank 30",
    "--model one-class",
]
