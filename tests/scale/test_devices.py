"""Four simulated devices, and two processes, give what one device gives."""

import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from shares import fit_and_train

import jaxmix as jm


@pytest.fixture
def mesh():
    return jax.make_mesh((2, 2), ("a", "b"), devices=jax.devices("cpu"))


@pytest.mark.parametrize("groups", ["", " + (1 | patient)"])
def test_fit_divides_its_rows(mesh, groups):
    formula, trial = "seizures ~ log_baseline + treatment" + groups, jm.datasets.epilepsy()
    divided, whole = jm.fit(formula, trial, mesh=mesh), jm.fit(formula, trial)
    assert divided.loglik == pytest.approx(whole.loglik, abs=1e-8)
    np.testing.assert_allclose(divided.cov, whole.cov, rtol=1e-4)
    np.testing.assert_allclose(divided.predict(), whole.predict(), rtol=1e-5)


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found[0], expected[0], rtol=1e-6)
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-4)


def test_fit_many_and_train_divide_their_work(mesh):
    assert_same(fit_and_train(mesh), fit_and_train(None))


def test_two_hosts_that_hold_unequal_shares_both_get_the_whole_result(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = sys.executable, Path(__file__).parents[1] / "shares.py", address, tmp_path
    hosts = [subprocess.Popen([*command, str(host)]) for host in range(2)]
    try:
        assert [host.wait(200) for host in hosts] == [0, 0]
    finally:
        for host in hosts:
            host.kill()
    expected = fit_and_train(None)
    for host in range(2):
        assert_same(pd.read_pickle(tmp_path / str(host)), expected)
