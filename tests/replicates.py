"""Judging intervals on replicates, with enough of them that one which holds 70% of the time fails.

Each judge takes an endless stream of replicates, and stops as soon as the verdict is certain.
"""

from itertools import islice

import numpy as np
from scipy.stats import binom, chi2, norm

FALSE_ALARM = 0.001  # the chance that a sound 90% interval is turned down
_WIDTH = 2 * norm.ppf(0.95)


def covers(hits, count=150):
    """`hits` yields whether a 90% interval held, or whether each of several did."""
    misses, allowed = 0, binom.isf(FALSE_ALARM, count, 0.1)
    for hit in islice(hits, count):
        misses += ~np.array(hit)
        if np.max(misses) > allowed:
            return False
    return True


def is_honest(pairs, count=60):
    """`pairs` yields a 90% interval and its truth. The errors must look standard normal.

    Each is measured in its interval's own standard deviations. That tells more than a hit does.
    """
    errors, allowed = [], chi2.isf(FALSE_ALARM, count)
    for found, truth in islice(pairs, count):
        errors.append(_WIDTH * (found["mean"] - truth) / (found["upper"] - found["lower"]))
        if np.sum(np.square(errors)) > allowed:
            return False
    return abs(np.mean(errors)) < 3 / np.sqrt(count) and np.mean(np.square(errors)) > 0.4**2
