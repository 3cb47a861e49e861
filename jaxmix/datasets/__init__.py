"""Two public data sets. They are under the GPL, not jaxmix's licence: see NOTICE.md beside this."""

from importlib import resources

import pandas as pd

__all__ = ["epilepsy", "grouse_ticks"]


def epilepsy() -> pd.DataFrame:
    """Seizures of 59 patients in four two-week periods of a trial of progabide.

    Columns: `seizures`; `treatment` (placebo or progabide); `log_baseline` (the log count in the 8
    weeks before the trial, centred); `log_age` (centred); `fourth_visit` (0 or 1); `visit` (the
    period, as -0.3, -0.1, 0.1 or 0.3); `patient`.

    Thall and Vail (1990), Biometrics 46, 657-671, by way of the R package MASS.
    """
    return _read("epilepsy.csv")


def grouse_ticks() -> pd.DataFrame:
    """Ticks on the heads of 403 red grouse chicks, in 118 broods at 63 locations.

    Columns: `ticks`; `year` (the labels 1995, 1996 and 1997); `altitude` (in metres, centred);
    `brood`; `location`.

    Elston, Moss, Boulinier, Arrowsmith and Lambin (2001), Parasitology 122, 563-569, by way of the
    R package lme4.
    """
    return _read("grouse_ticks.csv")


def _read(name: str) -> pd.DataFrame:
    with resources.files(__package__).joinpath(name).open("rb") as file:
        return pd.read_csv(file, dtype={"year": "str"})
