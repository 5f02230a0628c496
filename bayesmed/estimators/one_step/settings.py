"""The options of the one-step estimator."""

from collections.abc import Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any

from bayesmed._utils.validation import require_extra
from bayesmed.errors import SpecificationError


@dataclass(frozen=True, eq=False)
class OneStepSettings:
    """The validated arguments of ``Model.estimate_one_step``. None selects the default library."""

    fold_count: int
    random_seed: int
    learners: Mapping[str, Any] | None = None
    riesz_learners: Mapping[str, Any] | None = None


def require_scikit_learn(feature: str) -> None:
    """Raise ``ModuleNotFoundError``, naming the extra, unless scikit-learn is installed."""
    try:
        require_extra(feature, "sklearn", "one-step")
    except ModuleNotFoundError as error:  # the distribution's name is not the module's
        message = str(error).replace("sklearn", "scikit-learn")
        raise ModuleNotFoundError(message, name=error.name) from None


def parse_learners(learners: Any) -> dict[str, Any] | None:
    """Validate ``learners=``, and return the estimators by name."""
    from sklearn.base import is_classifier

    by_name = _name_learners("learners", learners)
    for name, learner in (by_name or {}).items():
        is_probability = hasattr(learner, "__sklearn_tags__") and is_classifier(learner)
        if not hasattr(learner, method := "predict_proba" if is_probability else "predict"):
            raise SpecificationError(
                f"learners: {name!r} has no {method} method. Pass a regressor, or a classifier "
                "that predicts probabilities."
            )
    return by_name


def parse_riesz_learners(learners: Any) -> dict[str, Any] | None:
    """Validate ``riesz_learners=``, and return the learners by name."""
    by_name = _name_learners("riesz_learners", learners)
    for name, learner in (by_name or {}).items():
        is_riesz = hasattr(learner, "predict") and "X_shifted" in signature(learner.fit).parameters
        if not (is_riesz or hasattr(learner, "transform")):
            raise SpecificationError(
                f"riesz_learners: {name!r} cannot minimise the Riesz loss. Pass a scikit-learn "
                "transformer to use as a basis, or an object with fit(X, sample_weight, X_shifted, "
                "shifted_weight) and predict(X)."
            )
    return by_name


def _name_learners(argument: str, learners: Any) -> dict[str, Any] | None:
    if learners is None:
        return None
    if isinstance(learners, Mapping):
        by_name = {str(name): learner for name, learner in learners.items()}
    else:
        items = list(learners) if isinstance(learners, list | tuple) else [learners]
        names = [type(item).__name__ for item in items]
        by_name = {
            name if names.count(name) == 1 else f"{name} {index + 1}": item
            for index, (name, item) in enumerate(zip(names, items, strict=True))
        }
    if not by_name or any(isinstance(v, type) or not hasattr(v, "fit") for v in by_name.values()):
        raise SpecificationError(
            f"{argument}={learners!r} must be an estimator instance with a fit method, or a "
            "non-empty list or dict of them."
        )
    return by_name
