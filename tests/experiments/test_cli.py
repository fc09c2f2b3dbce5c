"""The `bvmzoo` command."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import toy_models

from bvmzoo.experiments import convergence, coverage, phase
from bvmzoo.experiments.cli import main

STUDY = "study coverage --model toy_models:location --n 10 --out study"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_help_imports_nothing_heavy():
    code = "from bvmzoo.experiments.cli import main; main(['study', '--help'])"
    run = subprocess.run([sys.executable, "-X", "importtime", "-c", code], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "--scheduler" in run.stdout
    assert "argparse" in imported
    assert not imported & {"numpy", "pandas", "xarray", "pymc", "matplotlib", "rich"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (STUDY + " --rep 5", "Did you mean --reps?"),
        (STUDY.replace("--model", "--modle"), "Did you mean --model?"),
        (STUDY.replace("coverage", "covrage"), "invalid choice: 'covrage'"),
        (STUDY + " --reps many", "invalid int value"),
        (STUDY + " --reps -1", "reps must be"),
        (STUDY + " --model cocks", "no model 'cocks'"),
        (STUDY + " --model toy_models:locaton", "Cannot load the model"),
        (STUDY + " --model no_such_module:thing", "Cannot load the model"),
        (STUDY + " --alpha 2 --prior-option tide=false", "unexpected keyword argument 'tide'"),
        (STUDY + " --untied", "needs alpha"),
        (STUDY.replace("coverage", "rates"), "needs distances"),
        (STUDY.replace("coverage", "calibration") + " --ci-prob 0.9", "no option 'ci_prob'"),
        ("demo --output x", "Did you mean --out?"),
        ("", "required"),
    ],
)
def test_a_mistake_gets_one_line(words, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(words.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not Path("study").exists()


def test_an_error_in_the_users_module_is_located(capsys):
    Path("faulty_model.py").write_text("import math\nmath.sine(1)\n")
    with pytest.raises(SystemExit, match="2"):
        main([*STUDY.split(), "--model", "faulty_model:model"])
    assert capsys.readouterr().err.endswith(f"'sine' ({Path('faulty_model.py').resolve()}, line 2)\n")


def test_the_command_gives_what_python_gives(capsys):
    words = "study phase --model toy_models:location --n 1e2 --alpha 1 2 --beta 2 --untied --reps 4 --seed 3"
    assert main([*words.split(), "--workers", "1", "--out", "study"]) == 0
    printed = capsys.readouterr()
    assert "8/8" in printed.err
    assert "left" in printed.err
    assert "phase.png in study" in printed.out
    grid = {"alpha": [1, 2], "beta": 2, "prior": lambda alpha: 100 * alpha}
    expected = phase(toy_models.location, 100, reps=4, seed=3, workers=1, **grid)
    assert pd.read_csv("study/summary.csv")["tv"].tolist() == pytest.approx(expected.tv.values.ravel())


def test_a_folder_with_its_own_models_file():
    Path("models.py").write_text(Path(toy_models.__file__).read_text())
    words = "study convergence --model models:fragile --n 10 --reps 9 --workers 2 --out study --quiet"
    run = subprocess.run(
        [Path(sys.executable).with_name("bvmzoo"), *words.split()], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    failed = convergence(toy_models.fragile, 10, reps=9, workers=1)["failed"].item()
    assert pd.read_csv("study/summary.csv")["failed"].item() == failed
    assert run.stderr.startswith(f"{failed} of 9 replications failed")


def test_a_cox_study_counts_the_data_sets_that_have_no_event():
    words = "study coverage --model cox --n 1 200 --reps 8 --workers 1 --quiet --out study"
    assert main(words.split()) == 0
    summary = pd.read_csv("study/summary.csv", index_col="n")
    assert summary["reps"].to_dict() == {1: 8, 200: 8}
    assert summary.loc[200, "failed"] == 0
    expected = coverage("cox", 200, reps=8, workers=1)
    for name in ("length_ratio", "bias", "tv"):
        assert summary.loc[200, name] == pytest.approx(expected[name].item())
    assert summary.loc[200, "length_ratio"] == pytest.approx(1, abs=4 * summary.loc[200, "length_ratio_se"])
    assert summary.loc[1, "failed"] == len(pd.read_csv("study/problems.csv").dropna(subset="failure")) > 0


def test_the_demo_prints_one_table_and_saves_its_figures(capsys):
    assert main(["demo"]) == 0
    *lines, last = capsys.readouterr().out.splitlines()
    assert max(map(len, lines)) <= 100
    assert sum(line.rstrip().endswith(" close") for line in lines) == 3 + 4
    assert [line.split()[0] for line in lines if line.rstrip().endswith(" misspecified")] == ["nodes"]
    assert any("Schumacher" in line for line in lines)
    assert last.endswith(str(Path("bvmzoo-demo").resolve()))
    assert len(list(Path("bvmzoo-demo").glob("*.png"))) == 8


def test_a_phase_diagram_of_the_squared_norm_under_tempering_needs_no_beta():
    words = (
        "study phase --model white_noise --n 1e6 --alpha 1 --reps 2 --power 0.25 --workers 1 --quiet --out s"
    )
    assert main([*words.split(), "--truth-option", "functional=SquaredNorm"]) == 0
    summary = pd.read_csv("s/summary.csv").set_index("beta")
    # θ₀ = ζ(3), its efficient variance is 4θ₀/n, and tempering doubles the length.
    assert summary.loc[1, "length"] == pytest.approx(2 * 3.92 * (4 * 1.202 / 1e6) ** 0.5, rel=0.01)
