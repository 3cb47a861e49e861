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
from benchmarks.timing import duration, print_table, versus

HERE = Path(__file__).parent
PEER_RUNS = 3
TIME_LIMIT = 600

FASTEST_PEER = {"nb_glm": "statsmodels", "pln_glm": "gpboost"}
SMALL = {
    "ticks_nb": (jm.datasets.grouse_ticks, "ticks ~ year + altitude", "nb2"),
    "ticks_pln": (jm.datasets.grouse_ticks, "ticks ~ year + altitude", "pln"),
    "epilepsy_nb": (jm.datasets.epilepsy, "seizures ~ log_baseline * treatment + log_age", "nb2"),
}


def _output(*command: object) -> str:
    # These pin OpenBLAS to old kernels, which would slow the peers.
    pins = "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"
    environment = {name: value for name, value in os.environ.items() if name not in pins}
    arguments = [str(part) for part in command]
    return subprocess.check_output(arguments, text=True, timeout=TIME_LIMIT, env=environment)


def _write_workloads(folder: Path, seed: int) -> None:
    _output(
        sys.executable, HERE / "make_workloads.py", folder, "--seed", seed, "--only", *FASTEST_PEER
    )
    models = json.loads((folder / "workloads.json").read_text())
    for name, (load, formula, family) in SMALL.items():
        load().astype(str).replace({"year": r"^"}, "y", regex=True).to_csv(
            folder / f"{name}.csv", index=False
        )
        models[name] = {"formula": formula, "family": family}
    (folder / "workloads.json").write_text(json.dumps(models))


def _time_peer(options: argparse.Namespace, folder: Path, workload: str, peer: str) -> list[float]:
    """The best time, and the log-likelihood."""
    in_r = peer == "glmmTMB"
    command = (
        (options.rscript, HERE / "time_peers.R")
        if in_r
        else (options.peers, HERE / "time_peers.py")
    )
    runs = (_output(*command, folder, workload, peer).split()[-2:] for _ in range(PEER_RUNS))
    return min([float(number) for number in run] for run in runs)


def _rows(options: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    for workload, peer in (FASTEST_PEER | dict.fromkeys(SMALL, "glmmTMB")).items():
        ours = json.loads(_output(sys.executable, "-m", "benchmarks.time_fit", folder, workload))
        seconds, loglik = _time_peer(options, folder, workload, peer)
        yield [
            *(workload, f"{peer} {duration(seconds)}", versus(ours["warm"], seconds)),
            *(duration(ours["first"]), f"{ours['gigabytes']:.1f}"),
            *(f"{ours['loglik']:.4f}", f"{loglik:.4f}"),
        ]


def run(options: argparse.Namespace) -> None:
    header = "Workload", "Peer", "Warm", "First call", "Peak GB", "Log-likelihood", "The peer's"
    with tempfile.TemporaryDirectory() as folder:
        _write_workloads(Path(folder), options.seed)
        print_table("Fits", header, _rows(options, Path(folder)))
