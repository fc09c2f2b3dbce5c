"""Run the notebooks, or those that are named. With --save, keep their outputs. Any warning is a failure."""

import sys
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

if __name__ == "__main__":
    named = [Path(name) for name in sys.argv[1:] if name != "--save"]
    for path in named or sorted(Path(__file__).parent.glob("*.ipynb")):
        notebook, began = nbformat.read(path, as_version=4), time.perf_counter()
        with tempfile.TemporaryDirectory() as folder:
            NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True).execute(
                cwd=folder
            )
        for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
            if output.get("name") == "stderr":
                sys.exit(f"{path.name} warned:\n{output.text}")
        if "--save" in sys.argv:
            nbformat.write(notebook, path)
        print(f"{path.name}: {time.perf_counter() - began:.0f} s", flush=True)
