"""Models: their parameters, their checks and their files."""

from streamvit.model.checks import RoundedModelWarning
from streamvit.model.distance import Power
from streamvit.model.files import example_models, load_model, model_path
from streamvit.model.hmm import HMM
from streamvit.model.names import MAX_STATES
from streamvit.model.transitions import Edges

__all__ = [
    "HMM",
    "MAX_STATES",
    "Edges",
    "Power",
    "RoundedModelWarning",
    "example_models",
    "load_model",
    "model_path",
]
