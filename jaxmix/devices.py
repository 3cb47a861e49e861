"""Placing arrays on the devices of a mesh, and gathering results from its hosts."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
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


def is_split() -> bool:
    """Whether the code now being traced is to be divided among devices by the compiler."""
    mesh = jax.sharding.get_abstract_mesh()
    return mesh.size > 1 and any(kind is not AxisType.Manual for kind in mesh.axis_types)


def varying_alike(tree: Any) -> Any:
    """Inside `shard_map`, each array typed to vary among devices if any does, as loops require."""

    def axes(x: Any) -> frozenset:
        return jax.typeof(x).manual_axis_type.varying

    varying = frozenset().union(*map(axes, jax.tree.leaves(tree)))
    return jax.tree.map(
        lambda x: jax.lax.pcast(x, tuple(varying - axes(x)), to="varying") if varying else x, tree
    )


def by_share(function: Callable[..., Any], *args: Any) -> Any:
    """An elementwise `function(*args)`. If their types are sharded, each device takes its share."""
    leaves = jax.tree.leaves(args)
    if not any(axis for x in leaves for axis in jax.typeof(x).sharding.spec):
        return function(*varying_alike(args))
    whole = jax.eval_shape(lambda: sum(x for x in leaves if jnp.ndim(x))).sharding

    def own(x: Any) -> PartitionSpec:
        axes = whole.spec[len(whole.spec) - jnp.ndim(x) :]
        return PartitionSpec(
            *(axis if n > 1 else None for axis, n in zip(axes, jnp.shape(x), strict=True))
        )

    args = jax.tree.map(lambda x: jax.reshard(x, NamedSharding(whole.mesh, own(x))), args)
    specs = jax.tree.map(own, args)
    return jax.shard_map(
        function, mesh=whole.mesh, in_specs=specs, out_specs=whole.spec, check_vma=False
    )(*args)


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
