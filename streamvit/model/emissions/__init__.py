"""How likely an observation is in each state."""

from streamvit.model.emissions.base import Emission, Table
from streamvit.model.emissions.bernoulli import Bernoulli
from streamvit.model.emissions.binomial import Binomial
from streamvit.model.emissions.categorical import Categorical
from streamvit.model.emissions.files import TYPES, from_json
from streamvit.model.emissions.gaussian import Gaussian
from streamvit.model.emissions.independent import Independent
from streamvit.model.emissions.loglikelihood import LogLikelihood
from streamvit.model.emissions.negative_binomial import NegativeBinomial
from streamvit.model.emissions.poisson import Poisson

__all__ = [
    "TYPES",
    "Bernoulli",
    "Binomial",
    "Categorical",
    "Emission",
    "Gaussian",
    "Independent",
    "LogLikelihood",
    "NegativeBinomial",
    "Poisson",
    "Table",
    "from_json",
]
