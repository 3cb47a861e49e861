"""Gauss-Hermite rules, end to end in one table, so that more nodes need no new program."""

__lazy_modules__ = ["scipy.special"]

import functools
import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import roots_hermitenorm

# The nodes along each axis that a fit tries in turn, by the number of axes. Each rung has about a tenth
# of the last one's error on sparse counts, and the last costs a row some thousands of evaluations.
LADDERS = {
    1: (5, 7, 9, 12, 16, 22, 32, 48, 72, 128, 256, 512, 1024, 2048),
    2: (4, 5, 7, 9, 12, 16, 22, 32, 48, 72, 100, 128),
    3: (4, 5, 7, 9, 12, 16, 22),
}
FARTHEST = 37.0  # beyond this node the weights underflow


def size(nodes: Any) -> Array:
    """How many of a rule's nodes are kept."""
    return jnp.asarray(_table()[3])[nodes]


def node(nodes: Any, axes: int, index: Array, dtype: Any) -> tuple[Array, Array]:
    """One point x of the grid and its log weight: Σ weight * f(x) is E f(X) exp(|X|²/2), X ~ N(0, I)."""
    (x, log_weight, start, _), kept = _table(), size(nodes)
    at = jnp.asarray(start)[nodes] + jnp.stack([index // kept**i % kept for i in range(axes)])
    return jnp.asarray(x, dtype)[at], jnp.asarray(log_weight, dtype)[at].sum()


@functools.cache
def _table() -> tuple[np.ndarray, ...]:
    rungs = sorted({1, *(nodes for ladder in LADDERS.values() for nodes in ladder)})
    rules = [np.array(roots_hermitenorm(n)) for n in rungs]  # NumPy's overflows past 300 nodes
    rules = [rule[:, abs(rule[0]) < FARTHEST] for rule in rules]
    (x, weight), sizes = np.hstack(rules), np.zeros(rungs[-1] + 1, np.int32)
    sizes[rungs] = [rule.shape[1] for rule in rules]
    log_weight = np.log(weight / math.sqrt(2 * math.pi)) + x * x / 2
    return x, log_weight, sizes.cumsum(dtype=np.int32) - sizes, sizes
