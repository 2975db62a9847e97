import numpy as np
import pytest
from scipy.signal import lfilter

from nebc_bayes.inference.diagnostics import diagnose


def chains(correlation=0.0, shape=(4, 250), seed=0):
    """Return autoregressive draws, worth (1 - correlation) / (1 + correlation) of their number."""
    noise = np.random.default_rng(seed).standard_normal((shape[0], shape[1] + 100))
    return lfilter([1], [1, -correlation], noise)[:, 100:]


@pytest.mark.parametrize("scales", [1, np.array([[1], [1], [1], [2]])])
def test_the_measures_agree_with_arviz(scales):
    import arviz
    import xarray

    draws = chains(0.6, (4, 2000)) * scales
    row = diagnose({"x": draws}, []).table.loc["x"]
    data = xarray.Dataset({"x": (("chain", "draw"), draws)})
    assert row["ess"] == pytest.approx(float(arviz.ess(data)["x"]), rel=0.05)
    assert row[["r_hat", "folded_r_hat"]].max() == pytest.approx(
        float(arviz.rhat(data)["x"]), abs=0.003
    )
    assert row["mcse"] == pytest.approx(float(arviz.mcse(data)["x"]), rel=0.05)


def test_stuck_chains_are_told_from_constants():
    noise = chains(shape=(4, 500))
    assert diagnose({"fine": noise, "constant": np.ones((4, 500))}, []).ok
    offsets = np.arange(4)[:, None]
    for draws in offsets + 0 * noise, noise + offsets, np.where(noise > 3, np.nan, noise):
        assert "have not mixed: they disagree about x" in diagnose({"x": draws}, []).problems[0]
    assert "worth only" in diagnose({"x": np.repeat(noise[:, :10], 50, axis=1)}, []).problems[-1]


def test_chains_that_differ_only_in_spread_are_caught():
    (problem,) = diagnose({"x": chains() * [[1], [1], [1], [3]]}, []).problems
    assert "disagree about the spread of x" in problem


def test_a_full_run_passes_only_if_it_meets_the_standard():
    runs = [diagnose({"x": chains(c, seed=s)}, []) for c in (0.2, 0.45, 0.7) for s in range(30)]
    for run in runs:
        r_hat, ess = run.table.loc["x", ["r_hat", "ess"]]
        assert run.ok == (r_hat <= 1.01 and ess >= 400)
    assert 20 < sum(run.ok for run in runs) < 60


@pytest.mark.parametrize(("length", "count"), [(250, 10), (250, 50), (50, 10)])
def test_independent_draws_seldom_raise_an_alarm(length, count):
    def run(seed):
        return diagnose({f"{k}": chains(0, (4, length), [seed, k]) for k in range(count)}, [])

    runs = 600 // count
    assert sum(not run(seed).ok for seed in range(runs)) <= 1 + runs // 30


def test_a_short_run_is_judged_by_its_share_and_says_so():
    sound, sticky = (diagnose({"x": chains(c, (4, 60))}, []) for c in (0, 0.85))
    assert sound.ok
    assert "too short for the standard" in repr(sound)
    assert "worth only" in sticky.problems[-1]
    assert "too short" not in repr(diagnose({"x": chains()}, []))


def test_a_single_chain_is_judged_by_its_halves():
    draws = chains(shape=(1, 1001))
    assert diagnose({"x": draws}, []).ok
    assert "have not mixed" in diagnose({"x": draws + np.linspace(0, 3, 1001)}, []).problems[0]
