"""Every Python example in the README and the docs runs, in order within its page."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from bvmzoo import experiments, models, priors
from bvmzoo.models import contract

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
@pytest.mark.long
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), names)
    plt.close("all")
    assert len(names) > 2  # More than the built-ins and one import.


def test_the_api_page_lists_every_export():
    listed = set(re.findall(r"::: (\S+)", (ROOT / "docs" / "api.md").read_text("utf-8")))
    exports = {f"{package.__name__}.{name}" for package in (priors, experiments) for name in package.__all__}
    # The records and `dataset` are listed with their modules.
    parts = set(models.__all__) - {"ExactPosterior", "Gaussian", "Local", "dataset"}
    exports |= {f"bvmzoo.models.{name}" for name in parts}
    assert exports | {f"bvmzoo.models.{name}" for name in contract.names()} <= listed
