"""Loading a saved fit."""

import os
from pathlib import Path
from typing import Any

from jaxmix.api.result import Fit
from jaxmix.storage import files


def load(path: str | os.PathLike[str], *, data: Any = None) -> Fit:
    """Read what `Fit.save` wrote. No code in the file is run.

    Args:
        path: The file.
        data: The data that were fitted, for the methods that need those rows. Without them, the fit
            still summarizes, and predicts, simulates or checks any data that it is given.
    """
    fitted = files.load(Path(path))
    return Fit(fitted if data is None else fitted.with_rows_from(data))
