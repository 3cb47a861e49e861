"""Time `jm.fit` on one workload in this new process; prints JSON.

Usage: python -m benchmarks.time_fit FOLDER WORKLOAD [METHOD]
"""

import json
import resource
import sys
import time
from pathlib import Path

import pandas as pd

import jaxmix as jm

if __name__ == "__main__":
    folder, workload = Path(sys.argv[1]), sys.argv[2]
    model = json.loads((folder / "workloads.json").read_text())[workload]
    options = {"method": sys.argv[3]} if sys.argv[3:] else {}
    table, seconds = pd.read_csv(folder / f"{workload}.csv"), []
    for call in range(6):
        fresh = table.copy() if call else table
        start = time.perf_counter()
        fit = jm.fit(data=fresh, **model, **options)
        assert fit.converged
        assert fit.se.notna().all()
        seconds.append(time.perf_counter() - start)
        if call == 0:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(
        json.dumps(
            {"first": seconds[0], "warm": min(seconds[1:]), "loglik": fit.loglik, "gigabytes": peak}
        )
    )
