"""Measures that judge a fit against the population."""

from typing import ClassVar

from pydantic import Field

from discrimlab.kernels import scores
from discrimlab.kernels.formulas import Array
from discrimlab.pipeline import portable
from discrimlab.pipeline.measures.base import Measure, need_linear
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.populations.base import Draw, Population, sampled_law
from discrimlab.pipeline.populations.law import ScoreLaw
from discrimlab.pipeline.sample import shared


@shared
def score_law(draw: Draw, fit: Fit) -> ScoreLaw:
    return draw.population.score_law(draw, fit)


@shared
def _calibration(draw: Draw, fit: Fit, free_slope: bool) -> Array:
    return score_law(draw, fit).calibration(free_slope)


@shared
def _optimal_error(draw: Draw) -> Array:
    return draw.population.optimal_error(draw)


def _need_log_odds(method: Method, remedy: str = "remove the measure or the method") -> None:
    if not method.gives_log_odds:
        raise ValueError(f"the method's score is not a log odds; {remedy}")


def _need_probabilities(population: Population) -> None:
    if not population.knows_probabilities:
        raise ValueError("the population does not give true probabilities; remove the measure")


class ActualError(Measure):
    """The probability that a new case is misclassified."""

    use = "actual_error"

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return score_law(draw, fit).error()


class HitRate(Measure):
    """The probability that a new case is classified correctly."""

    use = "hit_rate"

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return 1 - score_law(draw, fit).error()


class _AtThreshold(Measure):
    threshold: float = Field(0.5, gt=0, lt=1)

    def check(self, population: Population, method: Method) -> None:
        if self.threshold != 0.5:
            _need_log_odds(method, "leave the threshold at 0.5, or remove the method")


class Sensitivity(_AtThreshold):
    """The share of new cases with y = 1 whose predicted probability is above the threshold."""

    use = "sensitivity"

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return score_law(draw, fit).sensitivity(portable.logit(self.threshold))


class Specificity(_AtThreshold):
    """The share of new cases with y = 0 whose predicted probability is not above the threshold."""

    use = "specificity"

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return score_law(draw, fit).specificity(portable.logit(self.threshold))


class Auc(Measure):
    """The area under the ROC curve of new cases."""

    use = "auc"

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return score_law(draw, fit).auc()


class _OfLogOdds(Measure):
    def check(self, population: Population, method: Method) -> None:
        _need_log_odds(method)


class Brier(_OfLogOdds):
    """The mean squared difference of a new case's label and its predicted probability."""

    use = "brier"

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return score_law(draw, fit).brier()


class LogLoss(_OfLogOdds):
    """The mean negative log-likelihood of a new case."""

    use = "log_loss"

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return score_law(draw, fit).log_loss()


class CalibrationSlope(_OfLogOdds):
    """The slope of the logistic regression of new labels on the score."""

    use = "calibration_slope"

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return _calibration(draw, fit, True)[1]


class CalibrationIntercept(_OfLogOdds):
    """The intercept of the logistic regression of new labels on the score."""

    use = "calibration_intercept"
    in_the_large: bool = False

    @property
    def version(self) -> int:  # type: ignore[override]
        return 2 if self.in_the_large else 1

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return _calibration(draw, fit, not self.in_the_large)[0]


class _ProbabilityError(Measure):
    squared: ClassVar[bool]

    def check(self, population: Population, method: Method) -> None:
        _need_log_odds(method)
        _need_probabilities(population)

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        error = score_law(draw, fit).probability_error(self.squared)
        return sampled_law(draw, fit).probability_error(self.squared) if error is None else error


class ProbabilityAbsoluteError(_ProbabilityError):
    """The mean absolute difference of a new case's predicted and true probability."""

    use = "probability_absolute_error"
    squared = False


class ProbabilitySquaredError(_ProbabilityError):
    """The mean squared difference of a new case's predicted and true probability."""

    use = "probability_squared_error"
    squared = True


class SquaredError(Measure):
    """The squared distance of the coefficients, with the intercept, from the true ones."""

    use = "squared_error"
    first_term: ClassVar[int] = 0

    def check(self, population: Population, method: Method) -> None:
        need_linear(method)
        _need_log_odds(method)
        if population.true_coefficients() is None:
            raise ValueError(
                "the population has no true coefficients, as its log odds are not known to be "
                "linear; remove the measure"
            )

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        arguments = (fit.rule, draw.true_rule, self.first_term)
        return draw.sample.tape.compute(scores.squared_distance, *arguments)


class SlopeSquaredError(SquaredError):
    """The squared distance of the slopes from the true ones."""

    use = "slope_squared_error"
    first_term = 1


class OptimalError(Measure):
    """The actual error of the best possible rule. It is the same for every method."""

    use = "optimal_error"

    def check(self, population: Population, method: Method) -> None:
        if population.true_coefficients() is None:
            _need_probabilities(population)

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return _optimal_error(draw)


class PopulationConditionNumber(Measure):
    """The root of the largest over the smallest eigenvalue of the predictors' true covariance."""

    use = "population_condition_number"

    def check(self, population: Population, method: Method) -> None:
        if population.condition_number() is None:
            raise ValueError("the population's covariance is not known; remove the measure")

    def score(self, draw: Draw, method: Method, fit: Fit) -> Array:
        return draw.sample.tape.array(draw.population.condition_number())


MEASURES: tuple[type[Measure], ...] = (
    ActualError,
    HitRate,
    Sensitivity,
    Specificity,
    Auc,
    Brier,
    LogLoss,
    CalibrationSlope,
    CalibrationIntercept,
    ProbabilityAbsoluteError,
    ProbabilitySquaredError,
    SquaredError,
    SlopeSquaredError,
    OptimalError,
    PopulationConditionNumber,
)
