"""Speed and memory beside the peers: `python -m benchmarks.speed [--write] [PART ...]`."""

import numpy as np
import pandas as pd

import nebc_bayes as nb
from benchmarks.data import keep_labels, label_sets, load
from benchmarks.report import choose_parts, machine, publish
from benchmarks.speed import fits, matrices, mixing, peer_fits
from benchmarks.speed.timing import in_turns, isolated, measure, typical

POISSON = "graphlearning's graph and Poisson"


def _seconds(value):
    return f"{value:.3g} s" if value >= 0.1 else f"{1000 * value:.2g} ms"


def _ratio(ours, theirs):
    if 2 * ours > theirs:
        return f"{ours / theirs:.2f}× the time"
    return f"{float(f'{theirs / ours:.3g}'):,g}× faster"


def compared(work, against, ours, theirs, check):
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


def _fits(work, name, peers):
    X, truth = load(name)
    trials = [keep_labels(truth, rows) for rows in label_sets(name, "5pc", trials=2)]

    def score(fit, timings):
        results = zip([timings[0].result, isolated(fit, X, trials[1])], trials, strict=True)
        right = [100 * np.mean((labels == truth)[y < 0]) for labels, y in results]
        return "{:.1f} and {:.1f}%".format(*right)

    ours, *others = in_turns([fits.default_fit, *peers.values()], X, trials[0])
    our_score = score(fits.default_fit, ours)
    for (against, fit), theirs in zip(peers.items(), others, strict=True):
        check = f"{our_score} right / {score(fit, theirs)}"
        row = compared(work, against, typical(ours), typical(theirs), check)
        shares = [one.warm / other.warm for one, other in zip(ours, theirs, strict=True)]
        row["Warm"] += f" ({min(shares):.2f} to {max(shares):.2f})"
        yield row


def fashion():
    peers = {POISSON: peer_fits.graph_and_poisson, "`LabelSpreading`": peer_fits.label_spreading}
    return _fits("Fashion-MNIST, 70,000 × 50, 200 draws", "fashion", peers)


def digits():
    peers = {POISSON: peer_fits.graph_and_poisson}
    return _fits("digits, 1,797 × 64, 1,000 draws", "digits", peers)


def walk():
    W, V = matrices.knn_graph(5000), np.random.default_rng(0).random((5000, 10))
    ours = measure(matrices.product, W, 0.9, V)
    theirs = measure(np.linalg.solve, matrices.walk_system(W, 0.9), V)
    work = "`B @ V`, N = 5,000, K = 10, γ = 0.9"
    yield compared(work, "NumPy's solve", ours, theirs, _error(ours, theirs, 1e-8))
    for gamma in 0.4, 0.9:
        ours = measure(nb.walk_matrix, W, gamma)
        theirs = measure(np.linalg.inv, matrices.walk_system(W, gamma))
        work = f"Dense B, N = 5,000, γ = {gamma}"
        yield compared(work, "NumPy's inverse", ours, theirs, _error(ours, theirs, 1e-10))


def conditionals():
    B = nb.walk_matrix(matrices.knn_graph(60), 0.4)
    ours = measure(nb.rho_lambda, B, 1.0)
    theirs = measure(matrices.rho_lambda_entry_by_entry, B, 1.0, repeats=0)
    check = _error(ours, theirs, 1e-10)
    yield compared("ρ and λ, N = 60", "Table 2 for each entry", ours, theirs, check)


def draws():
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


def growth():
    sizes = 100_000, 1_000_000, 100_000
    before, large, after = (measure(fits.synthetic_fit, size) for size in sizes)
    small = typical([before, after])
    check = f"{large.result:.1%} right / {small.result:.1%}"
    yield compared("1,000,000 synthetic rows × 50", "100,000 of them", large, small, check)


PARTS = {part.__name__: part for part in (fashion, digits, walk, conditionals, draws, growth)}

if __name__ == "__main__":
    chosen, write = choose_parts(PARTS, __doc__)
    if write and len(chosen) < len(PARTS):
        raise SystemExit("The table in the docs comes from one run. Name no part with --write.")
    rows = []
    for part in chosen:
        for row in part():
            print(" | ".join(row.values()), flush=True)
            rows.append(row)
    table = pd.DataFrame(rows).fillna("").to_markdown(index=False)
    publish("speed", f"{table}\n\n{machine()}", write)
