"""Case weights for leave-one-out, cross-validation and the bootstrap."""

from discrimlab.kernels.language import (
    View,
    columns,
    floor,
    gather,
    kernel,
    real,
    scatter,
    some,
    where,
)
from discrimlab.kernels.linalg import case_weight, fill


@kernel
def assign_folds(y: View, weights: View | None, uniform: View, places: View, fold: View) -> None:
    """A random stratified partition, whose folds differ by at most one case, in all and per class.

    `places` (2, folds) is workspace: how many cases of each class each fold still takes.
    """
    folds = len(places[0])
    left0 = left1 = real(0.0)
    for i in range(len(y)):
        present = where(case_weight(weights, i) > 0.0, 1.0, 0.0)
        left0, left1 = left0 + present * (1.0 - y[i]), left1 + present * y[i]
    for k in range(folds):  # as if class 1 and then class 0 were dealt round the folds
        places[1, k] = floor((left1 + (folds - 1 - k)) / folds)
        places[0, k] = floor((left0 + left1 + (folds - 1 - k)) / folds) - places[1, k]
    for i in range(len(y)):
        present, in1 = case_weight(weights, i) > 0.0, y[i] > 0.5
        ticket = where(present, floor(uniform[i] * where(in1, left1, left0)), -1.0)
        chosen = real(-1.0)
        for k in range(folds):
            free = where(in1, places[1, k], places[0, k])
            here = (ticket >= 0.0) & (ticket < free)
            chosen, ticket = where(here, k, chosen), ticket - free
            places[0, k] -= where(here & ~in1, 1.0, 0.0)
            places[1, k] -= where(here & in1, 1.0, 0.0)
        fold[i] = chosen
        left0 -= where(present & ~in1, 1.0, 0.0)
        left1 -= where(present & in1, 1.0, 0.0)


@kernel
def hold_out(fold: View, weights: View | None, number: int, training: View, held: View) -> None:
    for i in range(len(fold)):
        weight = case_weight(weights, i)
        held[i] = where(fold[i] == number, weight, 0.0)
        training[i] = weight - held[i]


@kernel
def errors_of_majority(y: View, held: View, counts: View, errors: View) -> None:
    """The weight of the held cases that are not in the class with the larger of `counts`."""
    total = real(0.0)
    for i in range(len(y)):
        total += held[i] * where(counts[1] > counts[0], 1.0 - y[i], y[i])
    errors[0] = total


@kernel
def sort_by_fold(
    Z: View, y: View, copies: View, fold: View, places: View, rows: View, labels: View, counts: View
) -> None:
    """Copy each fold's cases from the flattened Z. Any rows left over in a fold get no weight.

    `copies` are the cases' weights. `places` is workspace, one longer than a fold's rows.
    """
    for k in range(len(rows)):
        found = real(0.0)
        fill(places, 0.0)
        for i in range(len(y)):
            if some(fold[i] == k):
                scatter(places, found, real(i))
                found += where(fold[i] == k, 1.0, 0.0)
        for i in range(len(rows[k])):
            place = where(found > i, places[i], 0.0)
            labels[k, i] = gather(y, place)
            counts[k, i] = where(found > i, gather(copies, place), 0.0)
            for j in range(columns(rows)):
                rows[k, i, j] = gather(Z, place * columns(rows) + j)


@kernel
def bootstrap_weights(y: View, counts: View, uniform: View, tally: View, weights: View) -> None:
    """How often each case is drawn when each group is resampled to its own size."""
    fill(tally, 0.0)
    for i in range(len(y)):  # the tally has class 0's cases first
        in1 = y[i] > 0.5
        place = floor(uniform[i] * where(in1, counts[1], counts[0])) + where(in1, counts[0], 0.0)
        scatter(tally, place, gather(tally, place) + 1.0)
    next0, next1 = real(0.0), counts[0]
    for i in range(len(y)):
        weights[i] = gather(tally, where(y[i] > 0.5, next1, next0))
        next0, next1 = next0 + (1.0 - y[i]), next1 + y[i]
