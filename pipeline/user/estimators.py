"""Classifiers with scikit-learn's interface. scikit-learn itself is not needed."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from discrimlab.kernels.engine.program import Floats
from discrimlab.pipeline.errors import InputError

_LEAST_PROBABILITY = float(np.finfo(np.float64).eps)


def is_estimator(target: Any) -> bool:
    return hasattr(target, "fit")


def _maker(target: Any, parameters: Mapping[str, Any]) -> Callable[[], Any]:
    if isinstance(target, type):
        return lambda: target(**parameters)
    # A clone is unfitted, so `warm_start` cannot carry an earlier fit into every replicate.
    clone = getattr(type(target), "__sklearn_clone__", copy.deepcopy)
    template = clone(target).set_params(**parameters) if parameters else target
    return lambda: clone(template)


def fitter(target: Any, parameters: Mapping[str, Any]) -> Callable[[Floats, Any], Any]:
    """From a class or an instance, a function that returns a newly fitted one."""
    make = _maker(target, parameters)

    def fit(X: Floats, y: Any) -> Any:
        model = make()
        model.fit(X, y)
        return model

    return fit


def coefficients(model: Any) -> Floats:
    return np.append(model.intercept_, model.coef_).astype(np.float64)


def scorer(model: Any) -> Callable[[Floats], Any]:
    """A positive score means y = 1."""
    if hasattr(model, "decision_function"):
        return model.decision_function
    if hasattr(model, "predict_proba"):
        return lambda X: _log_odds(model.predict_proba(X))
    return lambda X: _is_class_one(model, np.asarray(model.predict(X)))


def _is_class_one(model: Any, predicted: Any) -> Any:
    if not np.isin(predicted, [-1, 0, 1]).all():
        raise InputError(
            f"{type(model).__name__}.predict gives probabilities or scores, and not classes; "
            "return a function that gives the log odds, or give the model a decision_function"
        )
    return predicted == 1


def _log_odds(probabilities: Floats) -> Floats:
    logs = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
    return logs[:, 1] - logs[:, 0]


def examine(target: Any, parameters: Mapping[str, Any]) -> tuple[bool, bool]:
    """Whether its score is linear, and whether it is the log odds, from a fit to made-up data.

    If no fit works it counts as not linear, which is never wrong. The trial then shows the error.
    """
    make = _maker(target, parameters)
    model = make()
    tags = model.__sklearn_tags__() if hasattr(model, "__sklearn_tags__") else None
    predicts = any(hasattr(model, n) for n in ("decision_function", "predict_proba", "predict"))
    if not predicts or getattr(tags, "estimator_type", None) not in (None, "classifier"):
        raise InputError(f"{type(model).__name__} is not a classifier; choose one that is")
    y = np.arange(200) % 2
    for p in (5, 1, 50):
        # Positive, for classifiers that take only counts.
        X = np.abs(np.random.default_rng(p).normal(4 + y[:, None] / p**0.5, size=(len(y), p)))
        try:
            model = fitter(target, parameters)(X.copy(), y.copy())
            scores = scorer(model)(X.copy())
            has_odds = hasattr(model, "predict_proba")
            odds = has_odds and np.allclose(scores, _log_odds(model.predict_proba(X)), atol=1e-4)
        except Exception:
            continue
        has_rule = hasattr(model, "coef_") and hasattr(model, "intercept_")
        b = coefficients(model) if has_rule else np.empty(0)
        return len(b) == p + 1 and bool(np.allclose(scores, b[0] + X @ b[1:])), bool(odds)
    return False, hasattr(model, "predict_proba")
