"""The parameters of hmmlearn's models, read without importing it."""

from typing import Any

import numpy as np

from streamvit.errors import ModelError
from streamvit.model.emissions import Categorical, Emission, Gaussian, Poisson

_CLASSES = ("CategoricalHMM", "GaussianHMM", "PoissonHMM")
_LIKELIHOOD_METHODS = ("_compute_log_likelihood", "_compute_likelihood")


def parameters(fitted: Any, alphabet: Any) -> tuple[Any, Any, Emission]:
    """The start, the transitions and the emissions."""
    kind = _kind(fitted)
    start, transitions = _attribute(fitted, "startprob_"), _attribute(fitted, "transmat_")
    if kind == "CategoricalHMM":
        return start, transitions, Categorical(_attribute(fitted, "emissionprob_"), alphabet)
    if alphabet is not None:
        raise ModelError(f"a {kind} observes numbers, not the letters {alphabet!r}. Leave alphabet out.")
    if kind == "PoissonHMM":
        return start, transitions, Poisson(_attribute(fitted, "lambdas_"))
    return start, transitions, _gaussian(fitted)


def _kind(fitted: Any) -> str:
    """Which of hmmlearn's classes gives this model its likelihoods."""
    for ancestor in type(fitted).__mro__:
        if ancestor.__module__ == "hmmlearn.hmm" and ancestor.__name__ in _CLASSES:
            return ancestor.__name__
        if any(method in vars(ancestor) for method in _LIKELIHOOD_METHODS):
            break
    raise ModelError(
        f"a {type(fitted).__name__} cannot be carried over; hmmlearn's {', '.join(_CLASSES)} can.\n"
        "For any other, compute an n x k array of log-likelihoods and use LogLikelihood() emissions."
    )


def _attribute(fitted: Any, name: str) -> Any:
    if not hasattr(fitted, name):
        raise ModelError(
            f"this {type(fitted).__name__} has no {name.lstrip('_')}. Fit it first, or set that."
        )
    return getattr(fitted, name)


def _gaussian(fitted: Any) -> Emission:
    # The public `covars_` fails until a model has been used, and is misshapen for a fitted spherical one.
    means, spreads = np.asarray(_attribute(fitted, "means_")), np.asarray(_attribute(fitted, "_covars_"))
    k, features = len(means), means.size // len(means)
    full = fitted.covariance_type in ("full", "tied")
    try:
        variances = np.broadcast_to(
            spreads if full else spreads.reshape(k, -1), (k, features, features) if full else (k, features)
        )
    except ValueError:
        raise ModelError(
            f"{fitted.covariance_type} covars_ of shape {spreads.shape} do not go with means_ of shape "
            f"{means.shape}. Make them agree."
        ) from None
    return Gaussian(means, variances)
