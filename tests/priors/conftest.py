import json
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def reference():
    """The reference cases under a name."""
    values = json.loads((Path(__file__).parents[1] / "reference" / "values.json").read_text())
    return lambda name: values[name]["cases"]
