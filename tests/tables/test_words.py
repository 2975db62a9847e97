from itertools import product

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from nebc_bayes import TableEncoder
from nebc_bayes.graph.topics import topic_axes
from nebc_bayes.tables import rules, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Straße_2, CAFE\u0301!", ["strasse", "2", "café", "!"]),
        ("ok👍🎉 ❤️🇧🇷 :( (5 €)", ["ok", "👍", "🎉", "❤", "🇧🇷", ":(", "5", "€"]),
        ("हिन्दी भाषा।", ["हिन्दी", "भाषा"]),
        ("abc東京都 x", ["abc", "東京", "京都", "x"]),
    ],
)
def test_words_are_found_in_any_script(text, expected):
    assert words.words(text) == expected


def test_weights_are_those_worked_out_by_hand():
    texts = pd.Series(["The red red game", "red games", "red sky", "blue"], name="t")
    features = TableEncoder(text="t").fit_transform(texts)
    assert list(features) == ["t[game*]", "t[red]", "t[(none)]"]
    game, red = np.sqrt(1 + np.log(4 / 2)), np.sqrt(2 * (1 + np.log(4 / 3)))
    expected = [[game, (1 + np.log(2)) * red, 0], [game, red, 0], [0, 1, 0], [0, 0, 1]]
    assert_allclose(features.to_numpy(float), normalize(expected))


@pytest.mark.parametrize("start", ["", "the new phone "])
def test_texts_that_differ_only_in_their_signs_get_different_features(start):
    signs = [f"{a}{b}{c}" for faces in ("😍👍🎉", "😡👎💔") for a, b, c in product(faces, repeat=3)]
    features = TableEncoder().fit_transform(pd.DataFrame({"t": [start + s for s in signs]}))
    assert (features["t[😍]"].to_numpy() > 0).tolist() == ["😍" in each for each in signs]


def test_the_commonest_terms_are_kept(monkeypatch):
    monkeypatch.setattr(words, "MAX_TERMS", 2)
    texts = ["ash elm oak", "ash elm oak yew", "ash oak 1", "oak 2"]
    assert words.learn_vocabulary(texts).terms == ("ash", "oak")


def two_subjects():
    rng = np.random.default_rng(0)
    subject = np.arange(300) % 2
    return subject, [" ".join(f"{'xy'[s]}{w}" for w in rng.choice(40, 3)) for s in subject]


def test_topics_join_texts_that_share_no_word():
    subject, texts = two_subjects()
    weights = sp.csr_array(normalize(words.learn_vocabulary(texts).weigh(texts)))
    topics = normalize(weights @ topic_axes(weights, 100))
    unrelated, same = (weights @ weights.T).toarray() == 0, subject[:, None] == subject
    similarity = topics @ topics.T
    assert similarity[unrelated & same].min() > similarity[~same].max() + 0.1


def test_a_long_table_gets_dense_topics_for_its_words(monkeypatch):
    monkeypatch.setattr(rules, "MAX_ROWS_AS_WORDS", 100)
    subject, texts = two_subjects()
    encoder = TableEncoder(text="t")
    features = encoder.fit_transform(pd.DataFrame({"t": texts}))
    assert "reduced to topics" in encoder.summary()
    assert set(features.dtypes) == {np.dtype(float)}
    assert ((features @ features.iloc[0] > 0.1) == (subject == 0)).all()
