from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.preprocessing import normalize

from nebc_bayes import TableEncoder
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
    assert words.learn_vocabulary(texts)[0] == ("ash", "oak")


def test_a_stored_rule_that_reduces_its_words_to_topics_still_does():
    axes = np.array([[3.0, 0.0], [0.0, 4.0]])
    rule = rules.WordsRule("t", ("ash", "elm"), np.ones(2), axes=axes)
    features = TableEncoder.of_rules([rule]).transform(pd.DataFrame({"t": ["ash elm", "elm"]}))
    assert list(features) == ["t[topic 0]", "t[topic 1]"]
    assert_allclose(features, [[0.6, 0.8], [0, 1]])
