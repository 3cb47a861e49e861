"""The code in the docs, the examples and the notebooks runs as written."""

import json
import re
import subprocess
import sys

import pytest

from oracles import REPOSITORY

pytestmark = pytest.mark.manual

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
PYTHON_BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run code in a new process and an empty folder, and return what it prints."""
    monkeypatch.setenv("MPLBACKEND", "agg")

    def run(code):
        command = [sys.executable, "-c", code]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stderr
        assert "jaxmix" not in result.stderr
        return result.stdout

    return run


def example(name):
    return (REPOSITORY / "examples" / name).read_text("utf-8")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if PYTHON_BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_the_code_on_a_page(page, run):
    run("\n".join(PYTHON_BLOCK.findall(page.read_text("utf-8"))))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "notebook", sorted(REPOSITORY.glob("notebooks/*.ipynb")), ids=lambda path: path.name
)
def test_a_notebook(notebook, run):
    cells = json.loads(notebook.read_text("utf-8"))["cells"]
    run("\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"))


def test_the_quickstart_shows_both_fits_and_saves_its_plots(run, tmp_path):
    printed = run(example("quickstart.py"))
    for expected in (
        "(NB2)",
        "(PLN)",
        "-889.882",
        "bootstrap",
        "share of zeros",
        "Factorial moment",
    ):
        assert expected in printed
    assert [path.read_bytes()[:4] for path in tmp_path.glob("*.png")] == [b"\x89PNG"] * 3


def test_the_loo_example_compares_both_laws(run):
    assert re.search(r"elpd.*\nNB2 .*\nPLN ", run(example("numpyro_loo.py")))


def test_the_censored_example_recovers_the_mean(run):
    mean = re.search(r"censored: mean ([\d.]+)", run(example("censored.py")))[1]
    assert float(mean) == pytest.approx(8, abs=0.4)


def test_the_network_beats_the_linear_model(run):
    linear, network = (
        float(line.split()[1]) for line in run(example("network.py")).splitlines()[1:]
    )
    assert network > linear + 0.2


def test_the_lognormal_vae_recovers_the_dispersion(run):
    dispersion = re.search(r"PoissonLogNormal.*dispersion ([\d.]+)", run(example("vae.py")))[1]
    assert float(dispersion) == pytest.approx(0.9, abs=0.1)


def test_the_marginal_posterior_is_centred_near_the_estimate(run):
    rows = [line.split()[-4:] for line in run(example("nuts_marginal.py")).splitlines()[1:]]
    assert len(rows) == 5
    for median, lower, upper, estimate in (map(float, row) for row in rows):
        assert abs(median - estimate) < (upper - lower) / 4


def test_leaving_patients_out_prefers_the_overdispersed_law(run):
    assert re.search(r"elpd.*\nNB2 .*\nPoisson ", run(example("leave_groups_out.py")))


def test_the_grouped_network_recovers_both_variances(run):
    found = re.findall(r"([\d.]+), where", run(example("grouped_network.py")))
    assert [*map(float, found)] == pytest.approx([0.8, 0.3], abs=0.06)
