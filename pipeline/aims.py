"""Which values of each built-in measure are the better ones.

The table is consulted whenever a run is read, so a run from an earlier version is ranked by today's
aims. It stands apart from the measures because importing those loads the compiler.
"""

from typing import Literal, NamedTuple

Direction = Literal["lower", "higher", "neither"]


class Aim(NamedTuple):
    better: Direction = "neither"
    target: float | None = None
    """The ideal value of a measure that can be too high as well as too low."""
    is_slope: bool = False
    """Whether it is a calibration slope, whose distance from the target is a log ratio."""


LOWER, HIGHER, NEITHER = Aim("lower"), Aim("higher"), Aim()

AIMS = {
    **dict.fromkeys(["hit_rate", "sensitivity", "specificity", "auc"], HIGHER),
    "calibration_slope": Aim(target=1.0, is_slope=True),
    "calibration_intercept": Aim(target=0.0),
    # These fall as a method overfits, so a low value is no merit.
    **dict.fromkeys(["apparent_error", "plug_in_error"], NEITHER),
    # These describe a fit and do not judge it.
    **dict.fromkeys(["coefficients", "standard_errors"], NEITHER),
    **dict.fromkeys(["tuning", "at_grid_end", "local_minima"], NEITHER),
    # These are the same for every method.
    **dict.fromkeys(["optimal_error", "condition_number", "population_condition_number"], NEITHER),
}
"""By a measure's `use`. A built-in measure that is not here is a loss: lower is better."""
