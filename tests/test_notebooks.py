"""The notebooks run at reduced size, and are committed with clean outputs."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK_DIRECTORY = Path(__file__).parents[1] / "notebooks"
parametrize_notebooks = pytest.mark.parametrize(
    "path", sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb")), ids=lambda path: path.stem
)


@pytest.mark.subprocess
@parametrize_notebooks
def test_notebook_runs_at_reduced_size(path, tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESMED_QUICK", "1")
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()


@parametrize_notebooks
def test_notebook_is_committed_with_clean_outputs(path):
    assert path.stat().st_size < 600_000
    cells = nbformat.read(path, as_version=4).cells
    code_cells = [cell for cell in cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in code_cells] == list(range(1, len(code_cells) + 1))
    outputs = [output for cell in code_cells for output in cell.outputs]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    for output in outputs:
        assert output.output_type != "error"
        assert output.get("name") != "stderr"  # the stream of warnings and progress bars
        text = output.get("text", "") + output.get("data", {}).get("text/plain", "")
        assert not re.search(r"(?<!\w)/(home|Users|tmp|work)/|site-packages", text)
    for cell in cells:
        for link in re.findall(r"\]\((?![a-z]+:)([^)#\s]+)", cell.source):
            assert cell.cell_type == "code" or (NOTEBOOK_DIRECTORY / link).exists()
