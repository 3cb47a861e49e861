"""What a failed check means, and what to try."""

from collections.abc import Iterator

import pandas as pd

from jaxmix.analysis.checks.statistics import EFFECT_CHECKS, GROUP_CHECK
from jaxmix.formula.specification import Specification
from jaxmix.model.families import FAMILIES, Family, Zeros


def findings(failed: pd.DataFrame, specification: Specification) -> list[str]:
    """Forgotten groupings come first: they also disturb the other checks."""
    is_high = (failed["observed"] > failed["expected"]).to_dict()
    # A wrong level explains most of the rest.
    if about_the_level := list(_about_the_level(is_high)):
        return list(dict.fromkeys(about_the_level))
    found = [*_about_groups(is_high, specification), *_about_the_law(is_high, specification.family)]
    return list(dict.fromkeys(found))


def _about_the_level(is_high: dict[str, bool]) -> Iterator[str]:
    for check, high in is_high.items():
        if check.startswith("mean of"):
            yield f"These counts are {'higher' if high else 'lower'} than the fit predicts."


def _about_groups(is_high: dict[str, bool], specification: Specification) -> Iterator[str]:
    modelled = [group.name for group in specification.groups if group.part == "mean"]
    for name in (
        check.removeprefix(GROUP_CHECK) for check in is_high if check.startswith(GROUP_CHECK)
    ):
        cure = (
            "Its effects may not be normal, or a predictor may be missing."
            if name in modelled
            else f"Try adding `(1 | {name})` to the formula."
        )
        yield f"Rows with the same `{name}` are more alike than the model allows. {cure}"


def _about_the_law(is_high: dict[str, bool], family: Family) -> Iterator[str]:
    def other_than_fitted(*names: str) -> str:
        others = [
            f"`family='{name}'`"
            for name in names
            if (FAMILIES[name].mixture, FAMILIES[name].power) != (family.mixture, family.power)
        ]
        return " or ".join(others) or "another predictor"

    by_range = [high for check, high in is_high.items() if check.startswith("dispersion at")]
    if not family.has_dispersion and (is_high.get("dispersion") or any(by_range)):
        yield "The counts vary more than a Poisson allows. Try `family='nb2'` and `family='pln'`."
        return
    if is_high.get("dispersion") is False:
        yield "The counts vary less than the model gives, and no mixture varies less than the Poisson."
        return
    heavier, lighter = other_than_fitted("pln", "pig"), other_than_fitted("nb2")
    for check, high in is_high.items():
        more = "more" if high else "fewer"
        if check == "zeros" and family.zeros is Zeros.PLAIN:
            cure = (
                "`zero_inflation='~ 1'` or `hurdle='~ 1'`"
                if high
                else f"`hurdle='~ 1'`, or {heavier}"
            )
            yield f"There are {more} zeros than the model gives. Try {cure}."
        elif check in ("zeros", "ones"):
            yield f"There are {more} {check} than the model gives. Try {lighter if high else heavier}."
        elif check in ("upper tail", "maximum"):
            cure = f"Look for errors among them, or try {heavier}" if high else f"Try {lighter}"
            size = "larger" if high else "smaller"
            yield f"The largest counts are {size} than the model gives. {cure}."
        elif check.startswith("skewness"):
            side, cure = (
                ("right", heavier) if high else ("left", f"{lighter}, or a model for extra zeros")
            )
            yield f"The rates lean further to the {side} than this mixing law's. Try {cure}."
        elif check == "dispersion":
            yield "The counts vary more than the model gives. Try another family."
        elif check.startswith(EFFECT_CHECKS[1]):
            name = check.removeprefix(EFFECT_CHECKS[1])
            yield f"The levels of `{name}` differ {'more' if high else 'less'} than the fitted ones did."
        elif check.startswith("dispersion at") and "dispersion" not in is_high:
            other = other_than_fitted("nb1", "nb2")
            yield (
                "The spread does not grow with the mean as the model has it. "
                f"Try {other}, a `dispersion_formula`, or a curve in a predictor."
            )
        elif check == "frequencies":
            yield (
                "Some counts are more or less common than the model gives: "
                "the rootogram in `plot()` shows which."
            )
