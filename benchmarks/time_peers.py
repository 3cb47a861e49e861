"""Time one Python peer on one workload; prints: workload, peer, seconds, log-likelihood.

Usage: python time_peers.py FOLDER WORKLOAD PEER
Peers: glmm, gpboost, statsmodels; for the workload "many": pydeseq2.
The time covers formula to estimates with standard errors, and leaves out imports and reading the file.
"""

import importlib
import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def fit_glmm(table: pd.DataFrame, formula: str, family: str) -> float:
    import glmm

    if family == "pln":
        table = table.assign(obs=table.index.astype(str))
        return glmm.fit(table, formula + " + (1 | obs)", "poisson", anova_test="Wald").loglik
    name = {"nb2": "negativebinomial", "poisson": "poisson"}[family]
    return glmm.fit(table, formula, name, anova_test="Wald").loglik


def fit_statsmodels(table: pd.DataFrame, formula: str, family: str) -> float:
    import statsmodels.api as sm

    fixed = formula.replace(" + offset(log(exposure))", "")
    kind, options = {
        "poisson": (sm.Poisson, {}),
        "zinb": (sm.ZeroInflatedNegativeBinomialP, {}),
    }.get(family, (sm.NegativeBinomial, {"loglike_method": family}))
    model = kind.from_formula(fixed, table, exposure=table["exposure"], **options)
    return model.fit(maxiter=200, disp=0).llf


def fit_gpboost(table: pd.DataFrame, formula: str, family: str) -> float:
    """Random intercepts only."""
    import gpboost

    groups = table[[name for name in ("g", "region", "item") if name in table]]
    if family == "pln":
        groups = groups.assign(obs=table.index)
    model = gpboost.GPModel(
        group_data=groups, likelihood="negative_binomial" if family == "nb2" else "poisson"
    )
    x = np.column_stack([np.ones(len(table)), table.filter(regex=r"^x\d")])
    model.fit(table["y"].to_numpy(), X=x, offset=np.log(table["exposure"].to_numpy()))
    model.get_coef(std_err=True)
    return -model.get_current_neg_log_likelihood()


def fit_pydeseq2(design: pd.DataFrame, counts: pd.DataFrame) -> float:
    """Per-response dispersions and coefficients only, without shrinkage."""
    from pydeseq2.dds import DeseqDataSet

    data = DeseqDataSet(counts=counts, metadata=design, design="~ treated + x0 + x1", quiet=True)
    data.fit_size_factors()
    data.fit_genewise_dispersions()
    data.var["dispersions"] = data.var["genewise_dispersions"]
    data.fit_LFC()
    return float("nan")


def main() -> None:
    folder, workload, peer = Path(sys.argv[1]), sys.argv[2], sys.argv[3]
    importlib.import_module(
        {"statsmodels": "statsmodels.api", "pydeseq2": "pydeseq2.dds"}.get(peer, peer)
    )
    if workload == "many":
        inputs = [
            pd.read_csv(folder / f"many_{part}.csv").rename(index=str)
            for part in ("design", "counts")
        ]
    else:
        model = json.loads((folder / "workloads.json").read_text())[workload]
        family = "zinb" if "zero_inflation" in model else model["family"]
        inputs = [pd.read_csv(folder / f"{workload}.csv"), model["formula"], family]
    start = time.perf_counter()
    loglik = globals()[f"fit_{peer}"](*inputs)
    print(f"{workload} {peer} {time.perf_counter() - start:.4f} {loglik:.4f}")


if __name__ == "__main__":
    main()
