"""L2E binary regression."""

from typing import Annotated

import numpy as np
from pydantic import Field

from discrimlab.kernels import l2e
from discrimlab.pipeline.methods import logistic
from discrimlab.pipeline.methods.base import Fit, Method
from discrimlab.pipeline.sample import Sample


class L2e(Method):
    """Logistic regression by least squares on the probabilities, which resists outliers."""

    use = "l2e"
    version = 2
    starts: list[Annotated[float, Field(gt=0)]] = Field([1, 3, 10], min_length=1, max_length=100)
    limit: float = Field(50.0, gt=0)

    def fit(self, sample: Sample) -> Fit:
        tape, q, count = sample.tape, sample.q, len(self.starts)
        Z, centre, metric = logistic.design(sample)
        if sample.parent is not None:
            # The metric steers the search, and so can decide which minimum it finds. At zero the
            # information is a quarter of Z'Z.
            gram = logistic.information(sample, tape.constant(np.zeros(q), q))
            metric = tape.array(gram * (4 / sample.weights.sum()))
        data = (Z, sample.y, sample.weights, centre, metric, *logistic.maximum_likelihood(sample))
        ends, minima, criteria = tape.empty(count, q), tape.empty(count, q), tape.empty(count)
        rule, status = tape.empty(q), tape.empty()
        settings = (np.array(self.starts), float(self.limit))
        tape.launch(l2e.l2e, *data, *settings, ends, minima, criteria, rule, status)
        found = (criteria >= -1).sum()
        details = {"minima": minima, "criteria": criteria, "local_minima": found}
        return Fit(rule, status, details=details)
