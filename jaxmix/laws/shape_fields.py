"""What a mixture's `shapes` add to its class: a leaf and a property for each."""

import inspect
import keyword
from typing import Any

from jax import Array

from jaxmix.laws.shape import Shape

PARTS = "mean", "dispersion", "zero"  # a regression gives these names to its other predictors


class _OnOwnScale(property):
    def __init__(self, name: str) -> None:
        super().__init__(lambda law: law.shapes[name].constrain(getattr(law, f"free_{name}")))


def add_shape_fields(cls: Any) -> None:
    """Call it before Equinox reads the class's annotations, which name its leaves."""
    inherited = {
        name for c in cls.__mro__ for name, x in vars(c).items() if isinstance(x, _OnOwnScale)
    }
    if not isinstance(cls.shapes, dict) or not all(
        isinstance(shape, Shape) for shape in cls.shapes.values()
    ):
        raise TypeError(f"`{cls.__name__}.shapes` must be a dict from names to `jm.Shape`s.")
    if dropped := inherited - cls.shapes.keys():
        raise TypeError(f"`{cls.__name__}.shapes` must keep its parent's shape `{min(dropped)}`.")
    for name in cls.shapes:
        _check_name(cls, name, name in inherited)
        setattr(cls, name, _OnOwnScale(name))
        cls.__annotations__ = {**inspect.get_annotations(cls), f"free_{name}": Array}


def check_takes_shapes(cls: Any, method: str, *leading: str) -> None:
    try:
        inspect.signature(getattr(cls, method)).bind(*leading, **cls.shapes)
    except TypeError as error:
        raise TypeError(
            f"`{cls.__name__}.{method}` must be a static method that takes "
            f"({', '.join([*leading, *cls.shapes])}): {error}."
        ) from None


def _check_name(cls: Any, name: Any, is_inherited: bool) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
        raise TypeError(f"A shape's name must be a Python identifier, not {name!r}.")
    taken = {*PARTS, *inspect.get_annotations(cls), *vars(cls)}
    if not is_inherited:
        taken |= {*dir(cls), *cls.__dataclass_fields__}
    if clash := taken & {name, f"free_{name}"}:
        raise TypeError(
            f"{cls.__name__} cannot have a shape named `{name}`, because `{min(clash)}` already "
            "has a meaning. Choose another name."
        )
