"""How likely an observation is in each state."""

from streamvit.model.emissions.base import Emission, Table
from streamvit.model.emissions.categorical import Categorical
from streamvit.model.emissions.files import TYPES, from_json
from streamvit.model.emissions.loglikelihood import LogLikelihood

__all__ = ["TYPES", "Categorical", "Emission", "LogLikelihood", "Table", "from_json"]
