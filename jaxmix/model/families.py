"""The families that `fit` knows by name, and their zero models."""

import dataclasses
import enum
import math

from jax import Array

from jaxmix.laws.base import CountLaw
from jaxmix.laws.extra_zeros import Hurdle, ZeroInflated
from jaxmix.laws.gamma_poisson import GammaPoisson
from jaxmix.laws.generated.tables import MAX_COUNT
from jaxmix.laws.mixture import PoissonMixture
from jaxmix.laws.poisson import Poisson
from jaxmix.laws.poisson_inverse_gaussian import PoissonInverseGaussian
from jaxmix.laws.poisson_lognormal import PoissonLogNormal
from jaxmix.laws.poisson_tweedie import PoissonTweedie
from jaxmix.laws.shape import Shape
from jaxmix.laws.zero_truncated import ZeroTruncated
from jaxmix.messages import suggestion


class Zeros(enum.Enum):
    """How a model treats zeros. The value is its word in a title."""

    PLAIN = ""
    INFLATED = "zero-inflated"
    HURDLE = "hurdle"
    TRUNCATED = "zero-truncated"

    @property
    def truncates(self) -> bool:
        return self in (Zeros.HURDLE, Zeros.TRUNCATED)


@dataclasses.dataclass(frozen=True)
class Family:
    """A mixing law whose variance is `mean + dispersion * mean^power`, inside a zero model."""

    name: str
    mixture: type[PoissonMixture]
    power: int = 2
    zeros: Zeros = Zeros.PLAIN

    @property
    def title(self) -> str:
        words = f"{self.zeros.value} {self.name}".strip()
        return words[0].upper() + words[1:]

    @property
    def label(self) -> str:
        """The title, with the name's abbreviation if it has one."""
        return f"{self.zeros.value} {self.name.rpartition('(')[2].rstrip(')')}".strip()

    @property
    def has_dispersion(self) -> bool:
        return not issubclass(self.mixture, Poisson)

    @property
    def is_inflated(self) -> bool:
        return self.zeros is Zeros.INFLATED

    @property
    def shapes(self) -> dict[str, Shape]:
        """Each is a part of the model, which all the rows share."""
        return self.mixture.shapes

    def contains(self, other: "Family") -> bool:
        """Whether the other's mixing law is this one at ordinary values, or at a dispersion of 0."""
        if self.shapes and not other.has_dispersion:
            return False  # the shapes would then mean nothing, and the χ² law fails
        members = (self.mixture, *MEMBERS.get(self.mixture, ()))
        return not other.has_dispersion or (other.mixture in members and other.power == self.power)

    @property
    def variance_function(self) -> str:
        excess = " + dispersion * mean" + ("" if self.power == 1 else f"^{self.power}")
        return "mean" + (excess if self.has_dispersion else "")

    @property
    def max_count(self) -> float:
        """A mixture that has only its generating function finds probabilities from a table."""
        return MAX_COUNT if self.mixture.logpmf_kernel is PoissonMixture.logpmf_kernel else math.inf

    def law(self, linear: dict[str, Array]) -> CountLaw:
        """Each row's law, given each part's linear predictor."""
        parameters = {"log_mean": linear["mean"]}
        if self.has_dispersion:
            parameters["log_dispersion"] = linear["dispersion"]
        if self.power != 2:
            where = linear["mean"].__array_namespace__().where  # NumPy's needs no compiling
            finite_log_mean = where(linear["mean"] == -math.inf, 0, linear["mean"])
            parameters["log_dispersion"] = linear["dispersion"] + (self.power - 2) * finite_log_mean
        law = self.mixture(**parameters, **{f"free_{name}": linear[name] for name in self.shapes})
        match self.zeros:
            case Zeros.INFLATED:
                return ZeroInflated(law, extra_zero_logit=linear["zero"])
            case Zeros.HURDLE:
                return Hurdle(law, zero_logit=linear["zero"])
            case Zeros.TRUNCATED:
                return ZeroTruncated(law)
        return law


FAMILIES = {
    "poisson": Family("Poisson", Poisson),
    "nb2": Family("negative binomial (NB2)", GammaPoisson),
    "nb1": Family("negative binomial (NB1)", GammaPoisson, power=1),
    "pln": Family("Poisson-lognormal (PLN)", PoissonLogNormal),
    "pig": Family("Poisson-inverse Gaussian (PIG)", PoissonInverseGaussian),
    "poisson_tweedie": Family("Poisson-Tweedie", PoissonTweedie),
}
MEMBERS: dict[type, tuple] = {PoissonTweedie: (GammaPoisson, PoissonInverseGaussian)}


def find_family(family: str | type[PoissonMixture], zeros: Zeros) -> Family:
    if isinstance(family, str):
        if family not in FAMILIES:
            raise ValueError(f"There is no family `{family}`. {suggestion(family, FAMILIES)}")
        return dataclasses.replace(FAMILIES[family], zeros=zeros)
    if not (isinstance(family, type) and issubclass(family, PoissonMixture)):
        raise TypeError(f"`family` must be a name or a subclass of PoissonMixture, not {family!r}.")
    names = (known.name for known in FAMILIES.values() if known.mixture is family)
    return Family(next(names, family.__name__), family, zeros=zeros)
