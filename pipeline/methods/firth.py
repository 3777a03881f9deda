"""Firth's logistic regression, and its two corrections for prediction (Puhr et al. 2017)."""

import math
from typing import NamedTuple

import numpy as np

from discrimlab.kernels import firth, irls
from discrimlab.kernels.formulas import Array
from discrimlab.kernels.pairs import doubled, paired, unpaired
from discrimlab.pipeline.methods import logistic
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.sample import Sample, shared


class _FirthFit(NamedTuple):
    white_b: Array
    leverage: Array
    status: Array


@shared
def _white_design(sample: Sample) -> Array:
    if sample.parent is not None:
        return _white_design(sample.parent)
    Z, _, metric = logistic.design(sample)
    return sample.tape.compute(firth.whiten, Z, metric, shape=Z.shape)


@shared
def _paired_white_design(sample: Sample) -> Array:
    return _paired_white_design(sample.parent) if sample.parent else paired(_white_design(sample))


@shared
def _firth(sample: Sample) -> _FirthFit:
    """A resample starts from zero too, so that it finds the mode that a fit of its own would."""
    tape, earlier, halved = sample.tape, logistic.rank_status(sample), _paired_white_design(sample)
    cases = (halved, logistic.paired_labels(sample), logistic.paired_weights(sample))
    curvature, near = tape.empty(sample.q, sample.q), tape.empty(sample.q)
    work = tape.empty(2, len(halved))
    tape.launch(firth.approach, *cases, doubled(earlier), work, curvature, near)
    fit = _FirthFit(unpaired(near), tape.empty(sample.n), tape.empty())
    data = (_white_design(sample), sample.y, sample.weights, earlier)
    tape.launch(firth.firth, *data, unpaired(curvature), tape.empty(3, 2, sample.n), *fit)
    return fit


def _centred(sample: Sample, white_b: Array) -> Array:
    metric = logistic.design(sample).metric
    return sample.tape.compute(firth.unwhiten, white_b, metric, shape=[sample.q])


class Firth(Method):
    """Firth's penalised logistic regression, which has a fit even for separated data."""

    use = "firth"
    version = 2

    def fit(self, sample: Sample) -> Fit:
        white_b, _, status = _firth(sample)
        b = _centred(sample, white_b)
        return Fit(
            logistic.original_scale(sample, b),
            status,
            standard_errors=lambda: logistic.standard_errors(
                sample, logistic.information(sample, b)
            ),
        )


class Flic(Method):
    """Firth's slopes, with the intercept refitted by maximum likelihood."""

    use = "flic"
    version = 2

    def fit(self, sample: Sample) -> Fit:
        tape, (white_b, _, status) = sample.tape, _firth(sample)
        b, Z = _centred(sample, white_b), logistic.design(sample).Z
        refitted = tape.compute(
            firth.refit_intercept, Z, sample.y, sample.weights, b, shape=b.shape
        )

        def standard_errors() -> Array:
            of_firth = logistic.standard_errors(sample, logistic.information(sample, b))
            return tape.array([math.nan, of_firth[1:]])

        return Fit(logistic.original_scale(sample, refitted), status, None, standard_errors)


class Flac(Method):
    """Maximum likelihood on the data and Firth's pseudo-cases, with an indicator for those."""

    use = "flac"
    version = 2

    def fit(self, sample: Sample) -> Fit:
        tape, n, wide = sample.tape, sample.n, sample.tape.size(sample.q + 1)
        white_b, leverage, earlier = _firth(sample)
        # Two copies labelled y and 1 - y, each weighted h/2, are one labelled 1/2 and weighted h.
        Z = tape.compute(firth.augment, _white_design(sample), shape=(2 * n, wide))
        y = tape.array([sample.y, np.full(n, 0.5)])
        weights = tape.array([sample.weights, leverage])
        start = tape.array([white_b, 0.0]).reshape(wide)
        # A penalty of zero says that the maximum exists, as the pseudo-cases ensure.
        penalty, metric = (
            tape.constant(np.zeros(wide), wide),
            tape.constant(np.eye(wide), wide, wide),
        )
        fitted, status = tape.empty(wide), tape.empty()
        tape.launch(irls.newton, Z, y, weights, penalty, metric, start, earlier, fitted, status)
        b = _centred(sample, fitted.reshape(sample.q))

        def standard_errors() -> Array:
            design = logistic.design(sample)
            centred = tape.compute(firth.augment, design.Z, shape=Z.shape)
            at = tape.array([b, fitted[-1]]).reshape(wide)
            information = tape.compute(
                irls.information_at, centred, weights, at, shape=(wide, wide)
            )
            centre = tape.array([design.centre, 0.0])
            return tape.compute(irls.standard_errors, information, centre, shape=[wide])[:-1]

        return Fit(logistic.original_scale(sample, b), status, None, standard_errors)
