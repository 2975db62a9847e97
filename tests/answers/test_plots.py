import io

import numpy as np
import pytest
from matplotlib import pyplot
from sklearn.metrics import silhouette_score

import nebc_bayes as nb
from nebc_bayes.graph.build import build_graph
from nebc_bayes.graph.layout import layout
from tests.answers.blobs import TRUTH, X, fitted
from tests.oracles import DRAWS, SIGMA, B, Y


@pytest.fixture
def ax():
    figure, axes = pyplot.subplots()
    yield axes
    figure.savefig(io.BytesIO())  # drawing is where bad text fails
    pyplot.close(figure)


@pytest.fixture(scope="module")
def posterior():
    return nb.sample_posterior(B, SIGMA, Y, num_samples=DRAWS, classes=["$_{1$", "_b"])


@pytest.mark.parametrize("columns", [1, 2, 4])
def test_map_shows_every_row_once_and_names_as_text(posterior, ax, columns):
    assert nb.plots.plot_map(np.random.default_rng(0).random((5, columns)), posterior, ax=ax) is ax
    assert sum(len(points.get_offsets()) for points in ax.collections) == 5
    assert len(ax.get_legend().get_texts()) == 4


def test_reliability_plots_hit_rate_against_confidence(ax):
    probs = np.repeat([[0.6, 0.4], [0.1, 0.9]], 4, axis=0)
    nb.plots.plot_reliability(probs, [0, 1, 1, 1, 1, 1, 1, 1], bins=2, ax=ax)
    np.testing.assert_allclose(ax.lines[-1].get_xydata(), [[0.6, 0.25], [0.9, 1]])


def test_class_counts_are_plotted_at_their_means(posterior, ax):
    nb.plots.plot_class_counts(posterior, truth=[1, 1], ax=ax)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), posterior.proba[1:3].sum(axis=0))


@pytest.mark.parametrize("row", [None, 1])
def test_alpha_path_leaves_out_what_a_log_axis_cannot_show(ax, row):
    sweep = nb.sweep_alpha(B, SIGMA, Y, [0, 1, 10, np.inf], num_samples=DRAWS)
    nb.plots.plot_alpha_path(sweep, row=row, ax=ax)
    assert list(ax.lines[0].get_xdata()) == [1, 10]


def test_cross_check_shows_the_gap(ax):
    check = nb.cross_check(B, SIGMA, Y, 0, num_samples=DRAWS)
    nb.plots.plot_cross_check(check, ax=ax)
    largest = np.abs(ax.lines[-1].get_ydata()).max()
    assert largest == pytest.approx(check.table.loc["rho_lambda vs collapsed", "max_gap"])


def test_groups_stand_apart_in_spite_of_an_outlier():
    graph = build_graph(np.vstack([X, np.full(5, 1e4)]))
    points = layout(graph.affinity, np.arange(201))[:200]
    assert silhouette_score(points, TRUTH) > 0.4


def test_the_group_with_no_label_is_named_where_it_lies(ax):
    nb.plots.plot_groups(fitted((0, 1)), X[:, 1:3], ax=ax)
    (note,) = ax.texts
    assert note.get_text() == "group 1: no label"
    assert note.xy == pytest.approx([0, 4], abs=0.6)
