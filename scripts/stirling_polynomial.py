"""Print the coefficients that `jaxmix.numerics.special.stirling_remainder` uses."""

import mpmath


def scaled_remainder(position: mpmath.mpf) -> mpmath.mpf:
    """x times the Stirling remainder of x, where position = (3 - x) / (x + 1) is in [-1, 1]."""
    x = (3 - position) / (1 + position)
    stirling = (x - 0.5) * mpmath.log(x) - x + mpmath.log(2 * mpmath.pi) / 2
    return x * (mpmath.loggamma(x) - stirling)


if __name__ == "__main__":
    mpmath.mp.dps = 80
    for dtype, terms in [("float32", 8), ("float64", 19)]:
        descending = mpmath.chebyfit(scaled_remainder, [-1, 1], terms)
        print(dtype, tuple(float(coefficient) for coefficient in reversed(descending)))
