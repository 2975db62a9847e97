"""Text as TF-IDF weights of its words, their stems and its signs, in any script."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
import scipy.sparse as sp
from jaxtyping import Float
from sklearn.feature_extraction.text import CountVectorizer

from nebc_bayes._progress import progress_bar

MAX_TERMS = 10_000
STEM_LENGTH = 4  # letters; a word's start stands in for a stemmer of its language
# scikit-learn's list also has words such as "bill", "fire" and "not", which decide classes.
_FUNCTION_WORDS = """a about also am an and any are as at be been being but by can could did do does
for from had has have he her his i if in into is it its me my of on or our s she should so some such
t than that the their them then there these they this those to us via was we were which while will
with would you your"""
STOP_WORDS = tuple(_FUNCTION_WORDS.split())
UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"  # scripts
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0970-\u0dff"  # not in \w
_SYMBOLS = "So", "Sc", "Sm", "Cn"  # Unicode's categories: emoji, currencies, mathematics
_SIGN = r"[\U0001f1e6-\U0001f1ff]{2}|[:;]-?[()]|[^\w\s]"  # a flag, a smiley, or any other sign
_TOKEN = re.compile(rf"([{UNSPACED}]+)|((?:[^\W_{UNSPACED}]|[{_MARKS}])+)|({_SIGN})")


def weigh(
    texts: Iterable[str],
    terms: tuple[str, ...],
    weights: Float[np.ndarray, " terms"],
    stem_length: int = STEM_LENGTH,
    stop_words: tuple[str, ...] = STOP_WORDS,
) -> sp.csr_array:
    """Return (1 + log count) × weight of each term in each text. A stem ends in *."""
    stop = set(stop_words)

    def terms_in(text: str) -> list[str]:
        found = [word for word in words(text) if word not in stop]
        return found + [_stem(word, stem_length) for word in found]

    counter = CountVectorizer(analyzer=terms_in, vocabulary=terms, dtype=float)
    counts = sp.csr_array(counter.transform(progress_bar("Weighing words", None, " texts", texts)))
    counts.data = (1 + np.log(counts.data)) * weights[counts.indices]
    return counts


def words(text: str) -> list[str]:
    """Return a text's words, and its signs other than plain punctuation.

    In a script without spaces, each pair of characters is a word.
    """
    found = []
    for run, word, sign in _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold()):
        if run:
            found += [run[i : i + 2] for i in range(max(len(run) - 1, 1))]
        # An emoji that is newer than Python's tables has the category Cn.
        elif len(sign) != 1 or sign in "?!%#@&" or unicodedata.category(sign) in _SYMBOLS:
            found.append(word or sign)
    return found


def learn_vocabulary(texts: Iterable[str]) -> tuple[tuple[str, ...], Float[np.ndarray, " terms"]]:
    """Keep the commonest terms that two or more texts share. Rarer ones weigh more."""
    word_rows: Counter[str] = Counter()
    stem_rows: Counter[str] = Counter()
    distinct, stop = set(texts), set(STOP_WORDS)
    for text in progress_bar("Counting words", None, " texts", distinct):
        found = set(words(text)) - stop
        word_rows.update(found)
        stem_rows.update({_stem(word, STEM_LENGTH) for word in found})
    forms = Counter(_stem(word, STEM_LENGTH) for word in word_rows)
    # The stem of a single word would repeat its column, so that column counts for both.
    rows = dict(word_rows) | {stem: n for stem, n in stem_rows.items() if forms[stem] > 1}
    shared = sorted((term for term, n in rows.items() if n > 1), key=lambda t: (-rows[t], t))
    terms = sorted(shared[:MAX_TERMS])
    copies = np.array([1 + (forms[_stem(term, STEM_LENGTH)] == 1) for term in terms])
    idf = 1 + np.log(len(distinct) / np.array([rows[term] for term in terms], float))
    # The root of the usual weight: at its full size, one rare word picks a text's neighbours.
    return tuple(terms), np.sqrt(copies * idf)


def _stem(word: str, length: int) -> str:
    return word.removesuffix("*")[:length] + "*"
