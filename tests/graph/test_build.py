import numpy as np
import pytest
import scipy.linalg as la
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from nebc_bayes import DataWarning
from nebc_bayes.graph import approximate, build, duplicates, neighbors, ordering
from nebc_bayes.graph.build import build_graph
from nebc_bayes.graph.spectrum import lowest_modes
from tests.oracles import blobs

X = blobs(60)[0]


def distances(X):
    return cdist(X, X) + np.diag(np.full(len(X), np.inf))


@pytest.mark.parametrize("form", [np.array, sp.csr_array, lambda X: X * 1e9, lambda X: X + 1e6])
def test_knn_graph_follows_its_formula(form):
    d = distances(X)
    radius = np.sort(d, axis=1)[:, 4]
    W = np.exp(-5 * np.minimum(d**2 / np.outer(radius, radius), 2)) * (d <= radius[:, None])
    np.testing.assert_allclose(
        build_graph(form(X), "knn", 5).affinity.toarray(), (W + W.T) / 2, atol=1e-7
    )


def test_dense_kernel_takes_its_step_size_from_distinct_points():
    points = np.vstack([X, X[:1]])
    d = distances(points)
    step = np.where(d > 0, d, np.inf).min(axis=1, keepdims=True) / 3
    W = build_graph(points, "dense").affinity.toarray()
    np.testing.assert_allclose(W, np.exp(-(d**2) / (2 * step**2)), atol=1e-12)


def test_many_copies_stay_sparse_and_attached():
    W = build_graph(np.vstack([X, np.tile(X[0], (2000, 1))])).affinity
    assert W.nnz < 45 * 2060
    assert not W.diagonal().any()
    assert connected_components(W)[0] == connected_components(build_graph(X).affinity)[0]


def survey_answers(size):
    """Return rows of whole numbers, between which many distances are equal."""
    return np.random.default_rng(size).integers(0, 3, (size, 20)).astype(float)


def test_tied_neighbours_do_not_depend_on_the_number_of_threads():
    answers = survey_answers(1500)
    with threadpool_limits(1):
        alone = build_graph(answers).affinity
    assert (alone != build_graph(answers).affinity).nnz == 0


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_of_equally_near_points_the_first_are_taken(form):
    points, queries = survey_answers(1100), survey_answers(50)
    expected = np.argsort(cdist(queries, points), axis=1, kind="stable")[:, :10]
    found = neighbors.neighbors_of(form(queries), form(points), 10).indices
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("form", [np.array, np.asfortranarray, sp.csr_array])
def test_a_new_row_with_tied_neighbours_joins_alike_in_any_batch(form):
    graph, new = build_graph(form(survey_answers(1100) / 1.37)), survey_answers(2500) / 1.37
    alone = sp.vstack([graph.attach(form(row[None])).transition for row in new[:30]])
    together = graph.attach(form(new)).transition[:30]
    np.testing.assert_allclose(alone.toarray(), together.toarray(), atol=1e-12)


def recall(points, found):
    """By distances between differences, on the first rows."""
    true = np.argsort(cdist(points[:200], points), axis=1)[:, 1:11]
    return (found[:200, :, None] == true[:, None]).any(axis=2).mean()


@pytest.fixture
def approximately(monkeypatch):
    monkeypatch.setattr(approximate, "EXACT_SEARCH_LIMIT", 1000)
    monkeypatch.setattr(build, "EXACT_SEARCH_LIMIT", 1000)


def test_approximate_neighbours_are_nearly_exact_and_repeatable(approximately):
    points = np.random.default_rng(0).standard_normal((6000, 5))
    found = approximate.search(points, 10)[0].indices
    assert recall(points, found) > 0.97
    assert (found != np.arange(6000)[:, None]).all()
    np.testing.assert_array_equal(found, approximate.search(points, 10)[0].indices)


@pytest.mark.parametrize(("columns", "directions"), [(40, 40), (200, 8), (200, 200)])
def test_the_search_tries_harder_until_it_finds_enough(
    approximately, monkeypatch, columns, directions
):
    monkeypatch.setattr(approximate, "_EFFORTS", (2, 4, 8))
    rng = np.random.default_rng(0)
    points = rng.standard_normal((2000, directions)) @ rng.standard_normal((directions, columns))
    near, measured = approximate.search(points, 10)
    assert measured >= 0.95
    assert recall(points, near.indices) == pytest.approx(measured, abs=0.03)


def test_a_search_that_stays_poor_says_how_poor(approximately, monkeypatch):
    monkeypatch.setattr(approximate, "_EFFORTS", (1,))
    points = np.random.default_rng(0).standard_normal((2000, 40))
    with pytest.warns(DataWarning, match=r"only about \d\d% of the true neighbours"):
        geometry = build_graph(points).geometry
    found = approximate.search(geometry.points, 10)[0].indices
    assert recall(points, found) == pytest.approx(geometry.recall, abs=0.05)


@pytest.mark.parametrize("kind", ["words", "measurements"])
def test_sparse_rows_find_their_neighbours_without_comparing_all_pairs(
    approximately, monkeypatch, kind
):
    rng = np.random.default_rng(0)
    if kind == "words":  # some are in most rows, and the last rows share none
        points = (rng.random((2000, 1500)) < 1 / np.arange(1, 1501)) * rng.random((2000, 1500))
        points = la.block_diag(points, np.eye(3))[::-1]
    else:
        points = rng.standard_normal((2000, 4))
    asked, exact = [], approximate.exact_indices
    monkeypatch.setattr(
        approximate, "exact_indices", lambda *given: asked.append(given[0]) or exact(*given)
    )
    near, measured = approximate.search(sp.csr_array(points), 10)
    true = np.sort(cdist(points[:200], points), axis=1)[:, 10:11]
    assert (near.distances[:200] <= true + 1e-9).mean() > 0.93
    assert measured >= 0.95
    assert all(len(set(row)) == 10 for row in near.indices)
    assert sum(queries.shape[0] for queries in asked) == 300  # the sample alone


@pytest.mark.parametrize(
    ("size", "groups", "gap"),
    [(900, 3, 1e9), (2200, 2, 1e5), (3000, 30, 1e3), (3000, 30, 1e5), (3000, 30, 1e9)],
)
def test_groups_that_lie_far_apart_keep_their_neighbours(approximately, gap, size, groups):
    rng = np.random.default_rng(0)
    points = rng.standard_normal((size, 16))
    points += gap * rng.standard_normal((groups, 16))[np.arange(size) % groups]
    true = np.argsort(cdist(points[:200], points), axis=1)[:, 1:11]
    W = build_graph(points).affinity[:200].toarray()
    assert (np.take_along_axis(W, true, axis=1) > 0).mean() > 0.99


def test_points_held_in_float32_still_know_their_copies(approximately):
    points = np.random.default_rng(0).standard_normal((1200, 16))
    graph = build_graph(points)
    assert graph.geometry.points.dtype == np.float32
    assert graph.attach(np.r_[points[:2], points[:1] + 1e60]).duplicate.tolist() == [0, 1, -1]


@pytest.mark.parametrize("data", ["survey", "one-hot"])
def test_the_order_of_rows_and_columns_does_not_settle_ties(data):
    rng = np.random.default_rng(0)
    points = survey_answers(300)
    if data == "one-hot":
        points = np.eye(4)[rng.integers(0, 4, (300, 6))].reshape(300, -1)
    points = np.unique(points, axis=0) / 1.37
    rows, columns = map(rng.permutation, points.shape)
    W = build_graph(points).affinity.toarray()
    for form in np.array, sp.csr_array:
        shuffled = build_graph(form(points[rows][:, columns])).affinity.toarray()
        np.testing.assert_allclose(shuffled, W[rows][:, rows], atol=1e-12)


def test_empty_sparse_columns_are_left_out_and_still_count_in_new_rows():
    def spread(values):
        entries = sp.coo_array(values)
        return sp.csr_array(
            (entries.data, (entries.row, entries.col * 2**28)), (len(values), 2**31)
        )

    dense, new = np.c_[X, np.full(60, 1.7e9), np.zeros((60, 2))], np.c_[X, np.full(60, 1.7e9), X]
    wide, plain = build_graph(spread(dense)), build_graph(dense)
    assert wide.geometry.points.shape == (60, 4)
    np.testing.assert_allclose(wide.affinity.toarray(), plain.affinity.toarray(), atol=1e-12)
    steps = wide.attach(spread(new)).transition, plain.attach(new).transition
    np.testing.assert_allclose(*(step.toarray() for step in steps), atol=1e-12)


def test_equal_rows_share_a_point_whatever_the_sign_of_zero():
    first, points = duplicates.distinct_rows(np.array([[1.0], [0.0], [1.0], [-0.0], [2.0]]))
    assert (first.tolist(), points.tolist()) == ([0, 1, 4], [0, 1, 0, 1, 2])


@pytest.mark.parametrize("limit", [10**6, 0], ids=["breadth first", "nested groups"])
def test_renumbering_brings_neighbours_together_and_can_be_undone(limit, monkeypatch):
    monkeypatch.setattr(ordering, "_BREADTH_FIRST_LIMIT", limit)
    W = build_graph(np.random.default_rng(0).random((3000, 2))).affinity
    order = ordering.local_ordering(W)
    edges = order.apply(W).tocoo()
    assert np.median(np.abs(edges.row - edges.col)) < 100  # about 900 in the given order
    assert (order.undo(edges.tocsr()) != W).nnz == 0
    assert sorted(ordering.local_ordering(0 * W[:9, :9]).old) == list(range(9))


@pytest.mark.parametrize("size", [90, 900])
def test_spectrum_matches_a_dense_solver_on_a_disconnected_graph(size):
    W = build_graph(blobs(size, spread=0.05)[0]).affinity
    degree = np.diag(W.sum(axis=1))
    values, vectors = la.eigh(degree - W.toarray(), degree)
    spectrum = lowest_modes(W, 20, ordering.local_ordering(W))
    assert (spectrum.values < 1e-4).sum() == 3
    np.testing.assert_allclose(spectrum.values, values[:20], atol=1e-3)
    assert la.subspace_angles(spectrum.vectors, vectors[:, :10]).max() < 0.05


def test_a_start_from_coarser_graphs_finds_the_spectrum_and_a_small_cluster(monkeypatch):
    monkeypatch.setattr("nebc_bayes.graph.spectrum._COARSEST", 300)
    X = blobs(1800, spread=0.05)[0]
    W = build_graph(np.vstack([X, 0.01 * X[:8] + X[0] + 0.4])).affinity
    degree = np.diag(W.sum(axis=1))
    values, vectors = la.eigh(degree - W.toarray(), degree, subset_by_index=[0, 19])
    spectrum = lowest_modes(W, 20, ordering.local_ordering(W))
    assert (spectrum.values < 1e-4).sum() == (values < 1e-4).sum() >= 3
    np.testing.assert_allclose(spectrum.values, values, atol=1e-3)
    assert la.subspace_angles(spectrum.vectors, vectors[:, :10]).max() < 0.05
