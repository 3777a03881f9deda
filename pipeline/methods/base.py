"""The interface of a method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from discrimlab.kernels.formulas import Array
from discrimlab.pipeline.component import Component
from discrimlab.pipeline.sample import Sample


@dataclass(frozen=True, eq=False)
class Fit:
    """A method's result on a sample. Its numbers count only where `status` is OK."""

    rule: Array | None
    """The intercept and slopes. None if the score is not linear; `scores` is then given."""
    status: Array
    scores: Callable[[Array], Array] | None = None
    """Maps cases (m, p) to their scores (m,)."""
    standard_errors: Callable[[], Array] | None = None
    """Records the steps for them, so they cost nothing unless asked for."""
    details: Mapping[str, Array] = field(default_factory=dict)
    """What else it found, such as `tuning`, the chosen k or penalty."""
    last_iterate: "Callable[[], Fit] | None" = None
    """Records a fit that is the same where this one is OK, and elsewhere is where it stopped."""


class Method(Component):
    """Fits a classifier. The first line of a subclass's docstring describes it to users."""

    def fit(self, sample: Sample) -> Fit:
        """Record the steps of the fit. They must respect `sample.weights`."""
        raise NotImplementedError

    def check(self, predictors: int) -> None:
        """Raise ValueError if the parameters do not suit this many predictors."""

    @property
    def gives_log_odds(self) -> bool:
        """Whether the score estimates the log odds of y = 1."""
        return True

    @property
    def is_linear(self) -> bool:
        """Whether its fits have a `rule`."""
        return True
