"""Marginal likelihoods by brute force, on fixed grids."""

import numpy as np
from scipy.special import gammaln, logsumexp
from scipy.stats import norm


def poisson(count, log_mean):
    return count * log_mean - np.exp(np.minimum(log_mean, 300)) - gammaln(count + 1)


def nb2(count, log_mean, dispersion):
    shape, log_odds = 1 / dispersion, log_mean + np.log(dispersion)
    choices = gammaln(count + shape) - gammaln(shape) - gammaln(count + 1)
    return choices + count * log_odds - (count + shape) * np.logaddexp(0, log_odds)


def inflated(count, log_prob, logit):
    log_extra = np.where(count == 0, -np.logaddexp(0, -logit), -np.inf)
    return np.logaddexp(log_extra, log_prob - np.logaddexp(0, logit))


def grid(size, reach=9):
    """Nodes and log weights for a standard normal."""
    x = np.linspace(-reach, reach, size)
    return x, norm.logpdf(x) + np.log(x[1] - x[0])


def by_group(log_probs, codes):
    """Sums over the rows, which are the first axis."""
    return np.stack([log_probs[codes == level].sum(axis=0) for level in np.unique(codes)])


def one_effect(log_prob, log_mean, codes, sd, size=20_001):
    """`log_prob` takes a log mean for each row and node."""
    x, log_weight = grid(size, reach=14)
    return logsumexp(by_group(log_prob(log_mean[:, None] + sd * x), codes) + log_weight, axis=1)


def nested_poisson(count, log_mean, inner, outer, inner_sd, outer_sd, size=121):
    x, log_weight = grid(size, reach=7)
    shifts = outer_sd * x[:, None] + inner_sd * x
    log_probs = poisson(count[:, None, None], log_mean[:, None, None] + shifts)
    given_outer = logsumexp(by_group(log_probs, inner) + log_weight, axis=2)
    parents = outer[np.unique(inner, return_index=True)[1]]
    return logsumexp(by_group(given_outer, parents) + log_weight, axis=1).sum()


def crossed_tables(log_prob, count, nodes=18):
    """For separate tables of 3 by 3 counts, each with an effect for every row and every column.

    `log_prob` takes the counts and those two standard effects. Given the columns', which are on a
    Gauss-Hermite grid, the rows are independent.
    """
    (x, log_weight), (z, weight) = grid(25, reach=6), np.polynomial.hermite_e.hermegauss(nodes)
    places = np.indices([nodes] * 3).reshape(3, -1)
    total, of_places = 0, np.log(weight / weight.sum())[places].sum(axis=0)
    for y in count.reshape(-1, 3, 3, 1, 1):
        cells = log_prob(y, x, z[:, None])
        rows = logsumexp(sum(cells[:, j, places[j]] for j in range(3)) + log_weight, axis=2)
        total += logsumexp(rows.sum(axis=0) + of_places)
    return total


def pull(function, point, errors):
    """How far a Newton step on `function` would move each parameter, in its standard errors."""
    steps, at = np.diag(errors) / 10, function(point)
    up, down = (np.array([function(point + sign * step) for step in steps]) for sign in (1, -1))
    hessian = np.diag(up + down - 2 * at)
    for i, j in zip(*np.triu_indices(len(point), 1), strict=True):
        both = function(point + steps[i] + steps[j]) + function(point - steps[i] - steps[j])
        hessian[i, j] = hessian[j, i] = (both - up[i] - down[i] - up[j] - down[j] + 2 * at) / 2
    covariance = np.linalg.inv(-hessian)
    return covariance @ (up - down) / 2 / np.sqrt(np.diagonal(covariance))
