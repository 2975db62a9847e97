"""The label model once more, with the fit as its only expert and an analysis's columns beside it.

    σ_ik ∝ exp(w f_ik + β_0k + Σ_d z_id β_dk),     w ~ Normal(1, ·),     β_dk ~ Normal(0, τ_d²)

f is the fit's log probability, held out on a labelled row. The levels of one category share their
τ, which is learned, so that small groups borrow from the rest. They may be hundreds, so all is
sparse. The design changes only β_0 (Prentice and Pyke, 1979), so this likelihood serves each one.
"""

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float, Int
from scipy.sparse.linalg import splu
from scipy.special import softmax

# Set by judgement, as wide priors. A difference between two groups has an sd of 2.4 in log odds.
_WEIGHT_SD, _OFFSET_SD = 0.4, 1.4
_EFFECT_SD, _EFFECT_FREEDOM = 1.2, 2.0  # of the scaled inverse χ² prior on each τ²
_MAX_STEPS, _LONGEST_STEP, _TOLERANCE = 20, 1.5, 0.02  # the last two in logits
_PROBES = 64  # draws that stand for the normal law while it is fitted


def draw_coefficients(
    scores: Float[np.ndarray, "n K"],
    z: sp.csr_array,
    classes: Int[np.ndarray, " n"],
    powers: Float[np.ndarray, " n"],
    terms: Int[np.ndarray, " D"],
    start: Float[np.ndarray, " K"],
    count: int,
    seed: int,
) -> Float[np.ndarray, "count P"]:
    """Draw (w, β) from the normal law nearest the posterior.

    Columns of z with one number in `terms` share their τ. The first is the constant, whose number
    is 0 and whose β_0 has the prior mean `start`.

    Newton's steps average σ over that law (Opper and Archambeau, 2009), since draws around the
    mode would inflate every rare class. They alternate with MacKay's rule for τ.
    """
    (labels, size), term = scores.shape, np.append(0, np.repeat(terms, len(start)))
    design = sp.hstack([scores.reshape(-1, 1), sp.kron(z, sp.eye_array(size))], "csr")
    by_row = sp.kron(sp.eye_array(labels), np.ones((1, size)), "csr")
    mean = np.concatenate([[1], start, np.zeros(len(term) - size - 1)])
    variance = np.where(term, _EFFECT_SD, _OFFSET_SD) ** 2
    variance[0], theta, probes = _WEIGHT_SD**2, mean.copy(), np.zeros((len(term), 1))

    def deviations(count: int) -> Float[np.ndarray, "P count"]:
        """Solve for random slopes whose covariance is the curvature, in mirrored pairs."""
        rng = np.random.default_rng(seed)
        noise = rng.standard_normal((labels * size, -(-count // 2)), np.float32)
        noise *= np.sqrt(weights * probs).reshape(-1, 1)
        slope = design.T @ noise - expected.T @ (by_row @ noise)
        half = factor.solve(slope + rng.standard_normal(slope.shape) / np.sqrt(variance)[:, None])
        return np.hstack([half, -half])[:, :count]

    for _ in range(_MAX_STEPS):
        logits = design @ (theta[:, None] + probes)
        drawn = softmax(logits.astype("f4").reshape(labels, size, probes.shape[1]), axis=1)
        probs = drawn.mean(axis=2, dtype=float)
        # A label tells less, the more its σ varies from draw to draw.
        unsure = 1 + 1e-5 - (probs**2).sum(axis=1)
        weights = (powers * (1 - drawn.var(axis=2).sum(axis=1) / unsure).clip(0))[:, None]
        expected = by_row @ (design * probs.reshape(-1, 1))
        curvature = design.T @ (design * (weights * probs).reshape(-1, 1))
        curvature -= expected.T @ (expected * weights)
        factor = splu(sp.csc_array(curvature + sp.diags_array(1 / variance)))
        errors = powers[:, None] * (np.eye(size)[classes] - probs)
        step = factor.solve(design.T @ errors.ravel() - (theta - mean) / variance)
        theta += step / max(np.abs(step).max() / _LONGEST_STEP, 1)
        probes = probes + (move := (deviations(_PROBES) - probes) / 2)  # a whole one may oscillate
        if max(np.abs(step).max(), move.std()) < _TOLERANCE:
            break
        known = np.bincount(term, (probes * (curvature @ probes)).mean(axis=1)).clip(0)
        squares = _EFFECT_FREEDOM * _EFFECT_SD**2 + np.bincount(term, theta**2)
        variance = np.where(term, (squares / (_EFFECT_FREEDOM + known))[term], variance)
    return theta + deviations(count).T
