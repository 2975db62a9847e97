"""B, ρ and λ and the Gibbs kernels alone, beside plain NumPy and NumPyro's general sampler."""

import numpy as np

import nebc_bayes as nb
from benchmarks.speed import matrices, mixing
from benchmarks.speed.tables import tabulated
from benchmarks.speed.timing import isolated, measure


def _seconds(value):
    return f"{value:.3g} s" if value >= 0.1 else f"{1000 * value:.2g} ms"


def _ratio(ours, theirs):
    if 2 * ours > theirs:
        return f"{ours / theirs:.2f}× the time"
    return f"{float(f'{theirs / ours:.3g}'):,g}× faster"


def _compared(work, against, ours, theirs, check):
    return {
        "Work": work,
        "Against": f"{against}, {_seconds(theirs.warm)}",
        "Warm": f"**{_ratio(ours.warm, theirs.warm)}**, {_seconds(ours.warm)}",
        "Cold": f"{_ratio(ours.cold, theirs.cold)}, {_seconds(ours.cold)}",
        "Peak GB, ours / theirs": f"{ours.peak:.2f} / {theirs.peak:.2f}",
        "Check": check,
    }


def _error(ours, theirs, limit):
    error = np.abs(np.subtract(ours.result, theirs.result)).max()
    if error > limit:
        raise SystemExit(f"The results differ by {error:.1e}, which is more than {limit:.0e}.")
    return f"equal to {error:.0e}"


def _walk():
    W, V = matrices.knn_graph(5000), np.random.default_rng(0).random((5000, 10))
    ours = measure(matrices.product, W, 0.9, V)
    theirs = measure(np.linalg.solve, matrices.walk_system(W, 0.9), V)
    work = "`B @ V`, N = 5,000, K = 10, γ = 0.9"
    yield _compared(work, "NumPy's solve", ours, theirs, _error(ours, theirs, 1e-8))
    for gamma in 0.4, 0.9:
        ours = measure(nb.walk_matrix, W, gamma)
        theirs = measure(np.linalg.inv, matrices.walk_system(W, gamma))
        work = f"Dense B, N = 5,000, γ = {gamma}"
        yield _compared(work, "NumPy's inverse", ours, theirs, _error(ours, theirs, 1e-10))


def _conditionals():
    B = nb.walk_matrix(matrices.knn_graph(60), 0.4)
    ours = measure(nb.rho_lambda, B, 1.0)
    theirs = measure(matrices.rho_lambda_entry_by_entry, B, 1.0, repeats=0)
    check = _error(ours, theirs, 1e-10)
    yield _compared("ρ and λ, N = 60", "Table 2 for each entry", ours, theirs, check)


def _draws():
    oracles = {sampler: mixing.oracle(sampler) for sampler in ("rho_lambda", "collapsed")}
    theirs = isolated(mixing.peer_rate, oracles["collapsed"])
    for sampler, expected in oracles.items():
        ours = isolated(mixing.gibbs_rate, sampler, expected)
        yield {
            "Work": f"Effective draws, N = 200, `{sampler}`",
            "Against": f"`DiscreteHMCGibbs`, {theirs:.2g} a second",
            "Warm": f"**{round(ours / theirs, -2):,.0f}× more**, {round(ours, -2):,.0f} a second",
            "Check": "marginals match",
        }


@tabulated
def kernels():
    return [*_walk(), *_conditionals(), *_draws()]
