"""Elementary functions on lanes, each within a few units in the last place."""

import math

import numpy as np

from discrimlab.kernels.language import (
    Real,
    by_precision,
    fma,
    from_bits,
    kernel,
    real,
    to_bits,
    where,
)

_LOG2_E = 1.4426950408889634
_LN2 = 0.6931471805599453
_LN2_REMAINDER = 2.3190468138462996e-17
# Adding this rounds to a whole number, and leaves that number's exponent bits at the low end.
_ROUNDER = by_precision(1.5 * 2.0**52 + 1023, 1.5 * 2.0**23 + 127)
_MANTISSA_WIDTH = by_precision(np.uint64(52), np.uint32(23))
_MANTISSA = by_precision(np.uint64((1 << 52) - 1), np.uint32((1 << 23) - 1))
_BITS_OF_ROOT_HALF = by_precision(np.uint64(0x3FE6A09E667F3BCD), np.uint32(0x3F3504F3))
_UP_TO_ONE = by_precision(np.uint64(0x00095F619980C433), np.uint32(0x004AFB0D))
# Exponent bits at the low end of the first give the second plus the exponent.
_BITS_OF_CARRIER = by_precision(np.uint64(1075 << 52), np.uint32(150 << 23))
_CARRIER = by_precision(2.0**52 + 1023, 2.0**23 + 127)
# Beyond this a probability no longer matters, and its products would be slow subnormal numbers.
_LARGEST_SCORE = by_precision(600.0, 40.0)

_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_ATANH_SERIES = tuple(2 / k for k in range(19, 1, -2))
# Chebyshev fit of (x + 5) exp(x^2/2) Phi(-x) in t = (x - 5)/(x + 5), for x from 0 to 38.
_TAIL_SERIES = (
    2.2432847650742764e-09,
    7.687142926942085e-09,
    -1.0608696930107922e-08,
    -6.68060839493076e-08,
    4.3658784470803284e-08,
    4.3455551452017027e-07,
    -3.3735897515446004e-07,
    -2.770367409722471e-06,
    3.9810916716527455e-06,
    1.66817080194477e-05,
    -4.9762818944859676e-05,
    -5.937586319369767e-05,
    0.0005448990551012208,
    -0.0007978693760496965,
    -0.0029933767681178934,
    0.020795066797741506,
    -0.06911863870654726,
    0.1650203661704895,
    -0.313533156671295,
    0.4953056159699744,
    -0.6653825028900568,
    0.769193049750063,
)


@kernel
def smaller(a: Real, b: Real) -> Real:
    """The minimum; a where either is NaN."""
    return where(b < a, b, a)


@kernel
def larger(a: Real, b: Real) -> Real:
    """The maximum; a where either is NaN."""
    return where(b > a, b, a)


@kernel
def polynomial(x: Real, coefficients: tuple[float, ...]) -> Real:
    total = real(coefficients[0])
    for k in range(1, len(coefficients)):
        total = fma(total, x, coefficients[k])
    return total


@kernel
def exp(x: Real) -> Real:
    """e^x. It is 0 below -708, so that no subnormal number slows a lane."""
    rounded = fma(x, _LOG2_E, _ROUNDER)
    halvings = _ROUNDER - rounded
    rest = fma(halvings, _LN2_REMAINDER, fma(halvings, _LN2, x))
    value = polynomial(rest, _EXP_SERIES) * from_bits(to_bits(rounded) << _MANTISSA_WIDTH)
    return where(x < -708.0, 0.0, where(x > 709.0, math.inf, value))


@kernel
def log(x: Real) -> Real:
    """The natural logarithm of a positive, finite, normal number."""
    shifted = to_bits(x) + _UP_TO_ONE
    exponent = from_bits((shifted >> _MANTISSA_WIDTH) | _BITS_OF_CARRIER) - _CARRIER
    mantissa = from_bits((shifted & _MANTISSA) + _BITS_OF_ROOT_HALF)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    square = s * s
    return fma(exponent, _LN2, s * fma(square, polynomial(square, _ATANH_SERIES), 2.0))


@kernel
def logistic_pair(eta: Real) -> tuple[Real, Real]:
    """expit(-|eta|) and expit(|eta|): the smaller and the larger probability.

    A Pade approximant of exp shares its division with the logistic function's.
    """
    x = larger(-abs(eta), -_LARGEST_SCORE)
    rounded = fma(x, _LOG2_E, _ROUNDER)
    rest = fma(_ROUNDER - rounded, _LN2, x)
    square = rest * rest
    even = fma(fma(square, 30.0, 3360.0), square, 30240.0)
    odd = fma(square + 420.0, square, 15120.0) * rest
    top = (even + odd) * from_bits(to_bits(rounded) << _MANTISSA_WIDTH)
    bottom = even - odd
    scale = 1.0 / (top + bottom)
    return top * scale, bottom * scale


@kernel
def expit(eta: Real) -> Real:
    small, large = logistic_pair(eta)
    return where(eta < 0.0, small, large)


@kernel
def scaled_normal_tail(x: Real) -> Real:
    """exp(x^2/2) Phi(-x) for x >= 0, which does not underflow. Beyond 38 it has 7 digits."""
    scale = 1.0 / (x + 5.0)
    return scale * polynomial((x - 5.0) * scale, _TAIL_SERIES)


@kernel
def normal_cdf(z: Real) -> Real:
    x = smaller(abs(z), 38.0)
    scale = 1.0 / (x + 5.0)
    square = x * x
    # The rounding error of x^2 would otherwise cost hundreds of ulp far out in the tail.
    density = exp(-0.5 * square) * fma(fma(x, x, -square), -0.5, 1.0)
    tail = density * scale * polynomial((x - 5.0) * scale, _TAIL_SERIES)
    return where(z < 0.0, tail, 1.0 - tail)
