"""What a failed check means, and what to try."""

from collections.abc import Iterator

import pandas as pd

from jaxmix.analysis.checks.statistics import GROUP_CHECK
from jaxmix.formula.specification import Specification
from jaxmix.model.families import Zeros


def findings(failed: pd.DataFrame, specification: Specification) -> list[str]:
    """Forgotten groupings come first: they also disturb the other checks."""
    is_high = (failed["observed"] > failed["expected"]).to_dict()
    return list(
        dict.fromkeys(
            [*_about_groups(is_high, specification), *_about_the_law(is_high, specification)]
        )
    )


def _about_groups(is_high: dict[str, bool], specification: Specification) -> Iterator[str]:
    modelled = [group.name for group in specification.groups]
    for name in (
        check.removeprefix(GROUP_CHECK) for check in is_high if check.startswith(GROUP_CHECK)
    ):
        cure = (
            "Its effects may not be normal, or a predictor may be missing."
            if name in modelled
            else f"Try adding `(1 | {name})` to the formula."
        )
        yield f"Rows with the same `{name}` are more alike than the model allows. {cure}"


def _about_the_law(is_high: dict[str, bool], specification: Specification) -> Iterator[str]:
    family = specification.family
    by_range = [high for check, high in is_high.items() if check.startswith("dispersion at")]
    if not family.has_dispersion and (is_high.get("dispersion") or any(by_range)):
        yield "The counts vary more than a Poisson allows. Try `family='nb2'` and `family='pln'`."
        return
    heavier, lighter = "`family='pln'` or `'pig'`", "`family='nb2'`"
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
            yield f"The counts vary {'more' if high else 'less'} than the model gives. " + (
                "Try another family."
                if high
                else "No Poisson mixture varies less than the Poisson."
            )
        elif check.startswith("dispersion at") and "dispersion" not in is_high:
            yield (
                "The spread does not grow with the mean as the model has it. "
                "Try `family='nb1'`, a `dispersion_formula`, or a curve in a predictor."
            )
        elif check == "frequencies":
            yield (
                "Some counts are more or less common than the model gives: "
                "the rootogram in `plot()` shows which."
            )
