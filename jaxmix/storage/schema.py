"""The fields of a saved fit. They are the file's own, whatever the classes in memory come to hold.

A change to any of them, or to the records in `formulas.py`, needs a new version and a migration.
"""

FORMAT, VERSION = "jaxmix fit", 3

# The three parts of a record are "specification", "estimate" and "digest".
SPECIFICATION = (
    "formulas",  # the text of each part's
    "response",  # an expression
    "weighting",  # the columns of `freq_weights=` and `weights=`, or None for either
    "family",  # its name in `fit`, and that of its zero model
    "encoders",  # for each part, how its columns are made
    "groups",  # a GROUPING for each
    "types",  # of the columns that expressions read
    "left_out",  # the number of rows with a missing value
    "row_effect",  # the grouping that made a Poisson fit a PLN one, or None
)
GROUPING = (
    "part",  # that its effects add to
    "by",  # the columns that name a level
    "levels",
    "effects",  # an encoder for each of its terms
    "blocks",  # the sizes of the runs of effects that may correlate
)
ESTIMATE = (
    "model",  # for each part, finite coefficients that give the fitted laws
    "parts",  # a PART for each
    "groups",  # a GROUP for each grouping
    "integrator",  # by name
    "nodes",  # along each axis, or None for Laplace's method
    "error",  # of the integral, in the log-likelihood and in standard errors; or None
    "is_restricted",  # by REML
    "loglik",
    "status",  # by name
    "steps",
    "shortfall",  # how much the log-likelihood could still rise
)
PART = (
    "estimate",  # with ±inf and NaN
    "errors",  # rows whose sum, each times a standard normal, is the error; all parts share those
    "basis",  # a BASIS
    "root_variance",  # of the square root of a shared part at 0
)
BASIS = "transform", "aliased", "null_space", "column_size"
GROUP = (
    "covariance",  # its lower triangular root
    "standard_effects",  # each level's, which the root turns into its effects
    "is_singular",  # for each effect
    "errors",  # of the root
)
DIGEST = (
    "nobs",
    "used_rows",
    "fingerprint",  # sums that tell whether other rows are the fitted ones
    "signature",  # stricter ones, or None
    "separated_rows",  # how many an infinite coefficient fits
    "separated_levels",
    "effect_covariances",  # of each level's effects, given the parameters
    "effect_responses",  # of the standard effects, to the errors of the mean's coefficients
    "effect_errors",  # EFFECT_ERRORS, or None
)
# The last three are blocks of the rows' information on the standard effects. Each block is its shape,
# the flat places of its entries that are not 0, and those entries.
EFFECT_ERRORS = (
    "moves",  # of each level's effects, with each of the errors
    "chain",  # the places of the groupings that are nested, from the innermost
    "parents",  # each of their levels' level in the next
    "line",  # among each innermost level's effects and its ancestors'
    "coupling",  # for each grouping of the chain, against the others' effects
    "crossed",  # among those, or None if there are none
)
