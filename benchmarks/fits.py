"""`jm.fit`, from formula and data frame to standard errors, beside the fastest peer."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import jaxmix as jm
from benchmarks.timing import Timing, duration, print_table, versus

HERE = Path(__file__).parent
PEER_RUNS, PEER_SECONDS = 3, 12  # a peer runs this often, unless it has already taken this long
TIME_LIMIT = 600

# The likeliest to be fastest, of glmm, gpboost, statsmodels, fixest, MASS, glmmTMB and lme4.
PEERS = {
    "nb_glm": ["statsmodels"],
    "pln_glm": ["gpboost"],
    "nb_intercept": ["gpboost"],
    "nb_slope": ["glmm"],
    "nb_nested": ["gpboost"],
    "nb_crossed": ["gpboost"],
    "pln_intercept": ["glmm"],
    **{
        name: ["statsmodels", "fixest", "glmm"]
        for name in ("nb_100_rows", "nb_1e4_rows", "nb_sparse", "nb_large", "poisson_glm")
    },
    "nb_factor": ["fixest", "glmm"],
    "nb1_glm": ["statsmodels"],
    "zinb_glm": ["statsmodels"],
    "pig_glm": [],
    **{
        f"{name}_intercept": ["gpboost", "glmm"]
        for name in ("poisson", "nb_sparse", "nb_large", "nb_unequal")
    },
}
TICKS, SEIZURES = "ticks ~ year + altitude", "seizures ~ log_baseline * treatment + log_age"
SMALL = {
    "ticks_nb": (jm.datasets.grouse_ticks, TICKS, "nb2"),
    "ticks_pln": (jm.datasets.grouse_ticks, TICKS, "pln"),
    "ticks_nb_nested": (jm.datasets.grouse_ticks, f"{TICKS} + (1 | location/brood)", "nb2"),
    "epilepsy_nb_intercept": (jm.datasets.epilepsy, f"{SEIZURES} + (1 | patient)", "nb2"),
    "epilepsy_pln_intercept": (jm.datasets.epilepsy, f"{SEIZURES} + (1 | patient)", "pln"),
}


def output(*command: object) -> str:
    # These pin OpenBLAS to old kernels, which would slow the peers.
    pins = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"
    environment = {name: value for name, value in os.environ.items() if name not in pins}
    arguments = [str(part) for part in command]
    return subprocess.check_output(arguments, text=True, timeout=TIME_LIMIT, env=environment)


def _write_workloads(folder: Path, seed: int) -> None:
    output(sys.executable, HERE / "make_workloads.py", folder, "--seed", seed, "--only", *PEERS)
    models = json.loads((folder / "workloads.json").read_text())
    for name, (load, formula, family) in SMALL.items():
        load().astype(str).replace({"year": r"^"}, "y", regex=True).to_csv(
            folder / f"{name}.csv", index=False
        )
        models[name] = {"formula": formula, "family": family}
    (folder / "workloads.json").write_text(json.dumps(models))


def time_peer(options: argparse.Namespace, folder: Path, workload: str, peer: str) -> list[float]:
    """The best time, and the log-likelihood."""
    in_r = {
        "glmmTMB": options.rscript,
        "fixest": options.rscript,
        "glmGamPoi": options.bioconductor,
    }
    command = (
        (in_r[peer], HERE / "time_peers.R")
        if peer in in_r
        else (options.peers, HERE / "time_peers.py")
    )
    runs: list[list[float]] = []
    while len(runs) < PEER_RUNS and sum(seconds for seconds, _ in runs) < PEER_SECONDS:
        runs.append([float(x) for x in output(*command, folder, workload, peer).split()[-2:]])
    return min(runs)


def _time_ours(folder: Path, workload: str, method: str) -> tuple[Timing, float, float]:
    """The timing, the process's peak in megabytes, and the log-likelihood."""
    printed = output(sys.executable, "-m", "benchmarks.time_fit", folder, workload, method)
    timing, peak, loglik = json.loads(printed)
    return Timing(*timing), peak, loglik


def _rows(options: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    for workload, peers in (PEERS | {name: ["glmmTMB"] for name in SMALL}).items():
        best = min(((*time_peer(options, folder, workload, p), p) for p in peers), default=None)
        # The peers all use Laplace's method. For a single intercept our default is quadrature.
        for method in ["laplace", "quadrature"][: 1 + workload.endswith("intercept")]:
            ours, peak, loglik = _time_ours(folder, workload, method)
            yield [
                workload + ", quadrature" * (method == "quadrature"),
                f"{best[2]} {duration(best[0])}" if best else "",
                versus(ours.warm, best[0]) if best else duration(ours.warm),
                *(duration(ours.first), f"{peak / 1024:.1f}"),
                f"{loglik - best[1]:+.3f}" if best else "",
            ]


def run(options: argparse.Namespace) -> None:
    header = "Workload", "Peer", "Warm", "First call", "Peak GB", "Log-likelihood, less the peer's"
    with tempfile.TemporaryDirectory() as folder:
        _write_workloads(Path(folder), options.seed)
        print_table("Fits", header, _rows(options, Path(folder)))
