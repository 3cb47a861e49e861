import ast
import subprocess
import sys
from pathlib import Path

import jaxmix

PACKAGE = Path(jaxmix.__file__).parent
LAYERS = [
    *("messages", "progress", "threads", "devices", "memory", "optimizers", "datasets"),
    *("programs", "numerics", "laws", "moments", "distributions", "training"),
    *("effects", "model", "likelihood", "estimate", "formula", "many", "analysis", "storage"),
    *("api", "plot", "__init__"),
]


def test_imports_point_one_way():
    for path in PACKAGE.rglob("*.py"):
        layer = LAYERS.index(path.relative_to(PACKAGE).with_suffix("").parts[0])
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxmix."):
                assert LAYERS.index(node.module.split(".")[1]) <= layer, (path, node.module)


def test_importing_leaves_numpyro_and_jax_alone():
    code = """
import sys, jax
before = dict(jax.config.values)
from jaxmix import *
assert "numpyro" not in sys.modules and "matplotlib" not in sys.modules
assert before.items() <= jax.config.values.items()
assert not jax.live_arrays()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_laws_need_none_of_the_libraries_of_the_regression():
    code = """
import sys, jaxmix, jaxmix.distributions
jaxmix.GammaPoisson(mean=2, dispersion=1).log_prob(1)
assert not {"pandas", "formulaic", "optax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_marker_for_type_checkers_and_the_data_notice_are_installed():
    assert (PACKAGE / "py.typed").is_file()
    assert "GPL" in (PACKAGE / "datasets" / "NOTICE.md").read_text("utf-8")
