from tests.examples.test_scripts import EXAMPLES
from tests.support import import_or_skip


def test_the_tour_runs_and_draws_its_plots_and_tables():
    nbclient, nbformat = import_or_skip("nbclient"), import_or_skip("nbformat")
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": EXAMPLES}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 6
    assert sum("text/html" in output.get("data", {}) for output in outputs) == 3
