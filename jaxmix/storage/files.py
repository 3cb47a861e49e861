"""Saving and loading, with a format version."""

from pathlib import Path

from jaxmix.analysis.fitted import Fitted
from jaxmix.storage import archive, version1, version2
from jaxmix.storage.formulas import UnknownCode
from jaxmix.storage.records import from_record, to_record
from jaxmix.storage.schema import FORMAT, VERSION

UPGRADES = version1.upgrade, version2.upgrade  # each to the next version


def save(fitted: Fitted, path: Path) -> None:
    try:
        from_record(record := to_record(fitted))
    except UnknownCode as error:
        raise ValueError(
            f"The fit cannot be saved: {error}. Compute that column before the fit."
        ) from None
    archive.write(path, {"format": FORMAT, "version": VERSION, **record})


def load(path: Path) -> Fitted:
    contents = path.read_bytes()
    try:
        record = archive.read(contents)
        if record["format"] != FORMAT:
            raise ValueError(f"its format is {record['format']!r}")
        if (version := record["version"]) <= VERSION:
            for upgrade in UPGRADES[version - 1 :]:
                record = upgrade(record)
            return from_record(record)
    except UnknownCode as error:
        raise ValueError(f"`{path}` is refused: {error}.") from None
    except Exception as error:  # damage can surface as almost any error, in any of the layers
        raise ValueError(f"`{path}` is damaged, or is not a fit that jaxmix saved.") from error
    raise ValueError(
        f"`{path}` has format version {version}, and this jaxmix reads only up to {VERSION}. "
        "Upgrade to a newer jaxmix."
    )
