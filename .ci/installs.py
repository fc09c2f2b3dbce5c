"""Install the package away from the checkout, and run the demo and the README's example there.

For each interpreter named on the command line: a wheel built from the sdist, with the pinned dependencies, and
the committed tree as a git URL, with freshly resolved ones. The first interpreter also gets the wheel with every
dependency at the lower bound that pyproject.toml states. All run beside a user's own models.py.
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHIPPED = """
from importlib.resources import files
assert all((files(f"bvmzoo.{name}") / "py.typed").is_file() for name in ("priors", "models", "experiments"))
assert "site-packages" in str(files("bvmzoo.models"))
"""


def run(*command: str | Path, cwd: Path) -> None:
    subprocess.run(command, cwd=cwd, check=True, env=os.environ | {"MPLBACKEND": "agg"})


def lowest_versions() -> list[str]:
    """Each dependency, pinned to its lower bound."""
    required = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    return [requirement.partition(",<")[0].replace(">=", "==") for requirement in required]


def check(python: str, *source: str | Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "models.py").write_text("raise ImportError('bvmzoo imported the models.py of its user')\n")
        example = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[0]
        (folder / "example.py").write_text(example + SHIPPED, "utf-8")
        run(python, "-m", "venv", folder / "env", cwd=ROOT)
        run(folder / "env/bin/python", "-m", "pip", "install", "--quiet", *source, cwd=folder)
        run(folder / "env/bin/bvmzoo", "demo", cwd=folder)
        run(folder / "env/bin/python", "example.py", cwd=folder)
    print(f"Passed: {python}, {source[-1]}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as dist:
        run(sys.executable, "-m", "build", "--quiet", "--outdir", dist, cwd=ROOT)
        wheel, interpreters = next(Path(dist).glob("*.whl")), sys.argv[1:] or [sys.executable]
        check(interpreters[0], *lowest_versions(), wheel)
        for interpreter in interpreters:
            check(interpreter, "--constraint", ROOT / "constraints.txt", wheel)
            check(interpreter, f"git+{ROOT.as_uri()}")
