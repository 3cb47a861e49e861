"""Arrays, or an iterable of batches, as runs of minibatches that the device cuts for itself."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.sharding import Mesh
from jaxtyping import Int

from jaxmix.devices import join_hosts, split_along

RUN_STEPS = 64  # in one call to the device, which would otherwise wait for Python between them


class Run(NamedTuple):
    """The first `steps` rows of `positions` each pick a minibatch from `arrays`."""

    arrays: Any
    positions: Int[np.ndarray, "capacity batch"]
    steps: int


class InMemory:
    """It moves the arrays to the devices once. With several hosts, each gives its own rows."""

    def __init__(self, arrays: Any, batch_size: int, mesh: Mesh | None) -> None:
        arrays = jax.tree.map(_as_array, arrays, is_leaf=_is_list_of_numbers)
        lengths = {x.shape[0] if x.ndim else 0 for x in jax.tree.leaves(arrays)}
        if len(lengths) != 1 or 0 in lengths:
            shapes = [x.shape for x in jax.tree.leaves(arrays)]
            raise ValueError(
                f"The arrays must all have the same rows, and some, but have shapes {shapes}."
            )
        shares = join_hosts(np.array([*lengths]), mesh)
        devices = mesh.local_mesh.size if mesh else 1
        room = -(-shares.max() // devices) * devices

        def place(x: Any) -> jax.Array:
            if mesh is None:
                return jnp.asarray(x)
            padded = np.pad(x, [(0, room - len(x))] + [(0, 0)] * (x.ndim - 1))
            return jax.make_array_from_process_local_data(split_along(mesh, 0), padded)

        self._arrays = jax.tree.map(place, arrays)
        self._positions = np.concatenate([i * room + np.arange(n) for i, n in enumerate(shares)])
        self._size = min(batch_size, len(self._positions))

    def shuffled(self, rng: np.random.Generator) -> list[Run]:
        """The last batch is filled up from the first: a short one would make a noisy step."""
        steps = -(-len(self._positions) // self._size)
        return self._runs(np.resize(rng.permutation(self._positions), (steps, self._size)))

    def in_order(self) -> list[Run]:
        """Every row just once."""
        whole, rest = np.split(self._positions, [len(self._positions) // self._size * self._size])
        runs = self._runs(whole.reshape(-1, self._size))
        return runs + self._runs(rest[None]) if len(rest) else runs

    def _runs(self, batches: np.ndarray) -> list[Run]:
        capacity = min(RUN_STEPS, len(batches))
        parts = np.split(batches, range(capacity, len(batches), capacity))
        return [
            Run(self._arrays, np.resize(part, (capacity, part.shape[1])), len(part))
            for part in parts
        ]


class Streamed:
    """Batches as they come, one on the devices at a time."""

    def __init__(self, batches: Iterable[Any], mesh: Mesh | None) -> None:
        self._batches, self._mesh = batches, mesh

    def shuffled(self, rng: np.random.Generator) -> Iterator[Run]:
        return self.in_order()

    def in_order(self) -> Iterator[Run]:
        for batch in self._batches:
            yield from InMemory(batch, np.iinfo(int).max, self._mesh).in_order()


Source = InMemory | Streamed


def as_source(data: Any, batch_size: int, mesh: Mesh | None) -> Source:
    """Tuples and dicts hold arrays. Any other iterable, a list too, holds batches."""
    is_arrays = isinstance(data, tuple | Mapping) or hasattr(data, "__array__")
    if is_arrays or not (isinstance(data, Iterable) or hasattr(data, "__getitem__")):
        return InMemory(data, batch_size, mesh)
    return Streamed(data, mesh)


def _is_list_of_numbers(x: Any) -> bool:
    return isinstance(x, list) and bool(x) and (np.isscalar(x[0]) or _is_list_of_numbers(x[0]))


def _has_nullable_numbers(x: Any) -> bool:
    """NumPy makes objects of such a frame."""
    return (
        isinstance(x, pd.DataFrame)
        and all(dtype.kind in "biuf" for dtype in x.dtypes)
        and x[:1].to_numpy().dtype == object
    )


def _as_array(x: Any) -> Any:
    if isinstance(x, jax.Array):
        return x
    if np.ma.is_masked(x):
        raise ValueError("The data have masked values. Leave those rows out.")
    array = np.asarray(x.astype(float) if _has_nullable_numbers(x) else x)
    if array.dtype.kind not in "biufcV":
        raise TypeError(
            f"The data must be dense arrays of numbers, not {type(x).__name__} of {array.dtype}."
        )
    if array.dtype.kind in "iu" and array.size:
        limits = np.iinfo(jax.dtypes.canonicalize_dtype(array.dtype))
        if array.max() > limits.max or array.min() < limits.min:
            raise ValueError(
                "The data hold integers that 32 bits cannot. Pass floats, or enable x64."
            )
    return array
