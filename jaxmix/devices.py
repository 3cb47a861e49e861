"""Placing arrays on the devices of a mesh, and gathering results from its hosts."""

from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

AXIS = "data"


def as_line(mesh: Mesh | None) -> Mesh | None:
    """The same devices along one axis, over which the compiler divides the work."""
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh):
        raise TypeError(f"`mesh` must be a `jax.sharding.Mesh`, not {type(mesh).__name__}.")
    devices = sorted(mesh.devices.flat, key=lambda device: (device.process_index, device.id))
    return Mesh(np.array(devices), (AXIS,), (AxisType.Auto,))


def split_along(mesh: Mesh | None, axis: int | None) -> NamedSharding | None:
    """The sharding that divides this axis among the devices or, for None, gives each a copy."""
    if mesh is None:
        return None
    return NamedSharding(mesh, PartitionSpec(*([] if axis is None else [*[None] * axis, AXIS])))


def join_hosts(tree: Any, mesh: Mesh | None) -> Any:
    """Each array followed by those of the later hosts, on every host. Their lengths may differ."""
    if mesh is None or not mesh.is_multi_process:
        return tree

    def join(own: np.ndarray) -> np.ndarray:
        lengths = process_allgather(np.array(len(own)))
        padded = np.zeros((lengths.max(), *own.shape[1:]), own.dtype)
        padded[: len(own)] = own
        shares = zip(process_allgather(padded), lengths, strict=True)
        return np.concatenate([share[:length] for share, length in shares])

    return jax.tree.map(join, tree)
