"""Student's t distribution.

Importing `scipy.special` takes longer than scoring most runs, and a score needs only one quantile. So that
one is a series fitted to scipy's, and a test holds the two together to ten digits.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# numpy.polynomial.Chebyshev.interpolate(lambda x: np.log(stdtrit(1 / x, 0.975)), 17, domain=[0, 1]).coef
_SERIES = np.array([
    1.53387418316556, 0.94010800948226, 0.07414875203239, -0.00571947508138, -0.00050494953069,
    0.00019820947814, -0.00001044457541, -0.00000469330002, 0.00000076790670, 0.00000012350156,
    -0.00000004732090, -0.00000000358935, 0.00000000515912, -0.00000000144134, 0.00000000015366,
    0.00000000004372, -0.00000000003458, 0.00000000001420,
])  # fmt: skip


def critical_value(freedom: Any) -> NDArray[np.float64]:
    """The 97.5 % quantile, for 1 degree of freedom or more."""
    angle = np.arccos(np.minimum(2 / np.asarray(freedom, dtype=np.float64) - 1, 1))
    terms = _SERIES * np.cos(np.multiply.outer(angle, np.arange(len(_SERIES))))
    return np.asarray(np.exp(terms.sum(axis=-1)))


def two_tails(distance: Any, freedom: Any) -> NDArray[np.float64]:
    from scipy.special import stdtr

    return np.asarray(2 * stdtr(freedom, -np.abs(distance)), dtype=np.float64)
