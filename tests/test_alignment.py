"""An index or a class name that contradicts the position is followed or refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import rbf_kernel

import nebc_bayes as nb
from nebc_bayes._alignment import align_probs, align_rows

N = np.arange(30)
NAMES = np.array(["ash", "elm", "oak"], dtype=object)
ROWS = pd.Index([f"tree {n}" for n in N])
X = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3)) + 4 * np.eye(3)[N % 3], ROWS)
Y = pd.Series(np.where(N < 12, NAMES[N % 3], None), ROWS)
PROBS = pd.DataFrame(np.random.default_rng(0).dirichlet([1, 1, 1], 30), ROWS, NAMES)
LINKS = pd.DataFrame(rbf_kernel(X, gamma=0.1), ROWS, ROWS)
MASK = pd.Series((N < 12) & (N > 3), ROWS)


def mixed(table):
    table = table.sample(frac=1, random_state=1)
    return table if table.ndim == 1 else table.sample(frac=1, axis=1, random_state=2)


@pytest.mark.parametrize(
    ("rows", "index", "expected"),
    [
        ([*"bca"], [*"abc"], [2, 0, 1]),
        ([*"dcba"], [*"aab"], [3, 3, 2]),
        (["7", "5"], [5.0, 7.0], [1, 0]),
        ([0, 1, 2, 3], [3, 1], [3, 1]),
        ([*"xyz"], [*"abc"], [0, 1, 2]),
        ([*"azc"], [*"abc"], [0, 1, 2]),
        ([0, 1, 2], [2, 17, 40], [0, 1, 2]),
        ([2, 17, 40], [0, 1, 2], [0, 1, 2]),
        ([0, 1, 2, 3], [0, 1, 0, 1], [0, 1, 2, 3]),
        (
            pd.MultiIndex.from_tuples([(2, "a"), (1, "a")], names=["n", "site"]),
            pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["site", "n"]),
            [1, 0],
        ),
    ],
)
def test_names_are_followed_and_mere_numbering_is_not(rows, index, expected):
    index = index if isinstance(index, pd.Index) else pd.Index(index)
    assert align_rows(pd.Series(range(len(rows)), rows), index, "by").tolist() == expected


@pytest.mark.parametrize(
    ("rows", "index", "message"),
    [
        ([*"bcd"], [*"abc"], "only in part: it lacks 'a'"),
        ([*"aab"], [*"aba"], "repeats itself"),
        ([0, 1, 2], [2, 0, 1], "numbered from 0"),
        ([2, 0, 1], [0, 1, 2], "numbered from 0"),
    ],
)
def test_an_index_that_can_be_read_in_two_ways_is_refused(rows, index, message):
    with pytest.raises(ValueError, match=f"by .*{message}"):
        align_rows(pd.Series(0, rows), pd.Index(index), "by")


@given(
    seed=st.integers(0, 999),
    form=st.sampled_from(["{}", "p_{}", "prob_{}", "P({})", "{} score"]),
    spell=st.sampled_from([str, str.title]),
    extra=st.booleans(),
)
def test_a_table_of_probabilities_is_matched_by_name(seed, form, spell, extra):
    table = PROBS.rename(columns=lambda name: form.format(spell(name)))
    if extra:
        table = pd.concat([table, table[:3].add_suffix("!", axis=0)]).assign(far=False)
    table = table.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    assert_array_equal(align_probs(table, NAMES, ROWS, "base"), PROBS)


@pytest.mark.parametrize("columns", [[9, 2, 1], ["9", "2", "1"], ["LABEL_9", "LABEL_2", "LABEL_1"]])
def test_classes_that_are_numbers_match_their_text(columns):
    found = align_probs(PROBS.set_axis(columns, axis=1), np.array([1.0, 2, 9]), None, "base")
    assert_array_equal(found, PROBS.iloc[:, ::-1])


def test_other_class_names_go_by_position_unless_one_contradicts_it():
    for columns in range(3), [*"zyx"], ["ash", "wych", "oak"]:
        assert_array_equal(align_probs(PROBS.set_axis(columns, axis=1), NAMES, ROWS, "base"), PROBS)
    with pytest.raises(ValueError, match="do not name each of the classes"):
        align_probs(PROBS.set_axis(["oak", "wych", "ash"], axis=1), NAMES, ROWS, "base")


@pytest.fixture(scope="module")
def models():
    """The same fit, from arrays in X's order and from pandas objects in other orders."""
    extras = {"affinity": LINKS, "prior_proba": PROBS, "audit": MASK}
    return [
        nb.DDDClassifier(num_samples=8).fit(X, Y, **{k: form(v) for k, v in extras.items()})
        for form in (np.asarray, mixed)
    ]


def test_every_argument_of_a_fit_and_of_new_rows_is_aligned(models):
    plain, named = models
    assert_allclose(named.label_distributions_, plain.label_distributions_)
    assert_allclose(
        named.predict_proba(X[:5] + 1, affinity=mixed(LINKS[:5]), prior_proba=mixed(PROBS)),
        plain.predict_proba(X[:5] + 1, affinity=LINKS.values[:5], prior_proba=PROBS.values[:5]),
    )


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_groups_and_masks_are_aligned_after_loading_too(models, tmp_path):
    nb.save(models[0], tmp_path / "model.nc")
    model, mask = nb.load(tmp_path / "model.nc"), pd.Series(N == 20, ROWS)
    for ask, argument in [
        (lambda by: model.posterior_.class_shares(by=by), pd.Series(N % 3, ROWS)),
        (lambda rows: model.explain(rows)["row"], mask),
        (model.posterior_.probability_draws, mask),
        (lambda rows: nb.starter_rows(X, 3, rows), pd.Series(N % 3 > 0, ROWS)),
    ]:
        assert_array_equal(ask(mixed(argument)), ask(argument.to_numpy()))


def test_the_index_of_y_stands_in_for_that_of_an_array():
    model = nb.DDDClassifier(num_samples=8).fit(X.to_numpy(), Y)
    assert set(model.explain(mixed(pd.Series(N == 20, ROWS)))["row"]) == {20}


def test_the_columns_of_a_precomputed_graph_follow_its_rows():
    plain, named = (
        nb.HarmonicClassifier(graph="precomputed").fit(links, Y)
        for links in (LINKS.to_numpy(), LINKS.iloc[:, ::-1])
    )
    assert_allclose(named.predict_proba(mixed(LINKS).loc[ROWS]), plain.predict_proba(LINKS.values))


@pytest.mark.parametrize("y", [mixed(Y), Y.rename(lambda name: f"tree {int(name[5:]) + 1}")])
@pytest.mark.parametrize(
    "call",
    [
        nb.HarmonicClassifier().fit,
        nb.HarmonicClassifier().score,
        nb.LengthScaleLearner().fit,
        nb.TableEncoder().fit,
        nb.hidden_label_folds,
    ],
)
def test_labels_in_another_order_are_refused_everywhere(call, y):
    with pytest.raises(ValueError, match=r"\.loc\[X.index\]"):
        call(X, y)


def test_length_scales_that_name_the_columns_in_another_order_are_refused():
    table, scales = X.set_axis([*"abc"], axis=1), pd.Series([1.0, 2.0, 1.5], [*"cab"])
    with pytest.raises(ValueError, match=r"length_scales\[X.columns\]"):
        nb.HarmonicClassifier(length_scales=scales).fit(table, Y)
    nb.HarmonicClassifier(length_scales=scales[table.columns]).fit(table, Y)


def test_a_map_draws_each_row_at_its_own_coordinates(models):
    def drawn(plot, plane):
        return np.vstack([dots.get_offsets() for dots in plot(plane, Figure().gca()).collections])

    plane = X[[0, 1]]
    for plot in (
        lambda plane, ax: nb.plots.plot_map(plane, models[0].posterior_, ax=ax),
        lambda plane, ax: nb.plots.plot_groups(models[0], plane, ax=ax),
    ):
        assert_array_equal(drawn(plot, plane[::-1]), drawn(plot, plane.to_numpy()))
