"""The experts of one tag among several.

The usual experts regress all tags at once, with a missing entry at its tag's mean. A tag adds the
relevance expert by itself, since the columns that matter differ from tag to tag. Two more experts
come from a regression of the tag on the row's other tags: one takes them as predicted, and one is
the likelihood ratio by which those that are labelled change that answer.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from nebc_bayes.bases.experts.expert import Expert, LogLink, Task
from nebc_bayes.bases.experts.recoded import in_columns, linked, of_columns
from nebc_bayes.bases.experts.relevance import relevance_expert
from nebc_bayes.bases.regression import Regressors, with_constant
from nebc_bayes.bases.stack import Stack
from nebc_bayes.bases.weighting import RATIO

_MOSTLY = 0.75  # A tag that is known on fewer of the labelled rows gets every expert by itself.
_BUDGET = 2**25  # rows × tags × the labels that teach a tag's own experts their settings


class Affine(NamedTuple):
    weights: Float[np.ndarray, "T+1 2"]

    def __call__(self, columns: Float[np.ndarray, "n T"]) -> Float[np.ndarray, "n 2"]:
        return with_constant(columns) @ self.weights.astype(np.float32)


def tag_bases(Y: Int[np.ndarray, "N T"]) -> Callable[[int], Stack]:
    """Return each tag's base, by its number. Y is -1 where a tag is not labelled."""
    known, kept = Y >= 0, dict[bytes, dict[str, Expert]]()
    mean = ((Y > 0).sum(axis=0) + 0.5) / (known.sum(axis=0) + 1)
    sd, coverage = np.sqrt(mean * (1 - mean)), known.sum(axis=0) / max(known.any(axis=1).sum(), 1)
    columns = known * (Y - mean) / sd

    def fit_experts(task: Task, tag: int) -> tuple[dict[str, Expert], Expert]:
        # A row whose label is hidden, as a copy or in a fold, hides its other tags too.
        taught = known.any(axis=1) & (known[:, tag] == (task.y >= 0))
        if (key := taught.tobytes()) not in kept:
            named, flat = Stack().fit_experts(of_columns(task._replace(y=taught - 1), columns))
            kept.clear()
            kept[key] = {name: _remembering(e) for name, e in (named | {"flat": flat}).items()}
        shared, task = kept[key], task._replace(limit=max(_BUDGET // Y.size, 128))
        if coverage[tag] < _MOSTLY:
            named, flat = Stack().fit_experts(task)
        else:
            line = np.append(np.eye(len(sd))[tag] * sd / coverage, mean[tag])
            link = Affine(np.column_stack([np.eye(len(line))[-1] - line, line]))
            named = {name: linked([expert], link) for name, expert in shared.items()}
            flat = named.pop("flat")
            if "linear" in shared:
                varied = shared["linear"].extension.coordinates.columns  # type: ignore[attr-defined]
                named["own relevance"] = relevance_expert(task, varied)
        if len(sd) > 1:
            sources = list(shared.values())[:-1]
            predicted, ratio = _companions(task, tag, sources, columns, known & taught[:, None])
            named["other tags"] = predicted
            if (known.any(axis=1) & ~known[:, tag]).any():
                named["other tags' labels"] = ratio
        return named, flat

    return lambda tag: Stack(panel=lambda task: fit_experts(task, tag))


def _companions(
    task: Task, tag: int, shared: list[Expert], columns: np.ndarray, known: np.ndarray
) -> tuple[Expert, Expert]:
    (size, count), rows = columns.shape, np.flatnonzero(known.any(axis=1))
    guesses, others = in_columns(e.outputs for e in shared), np.arange(count) != tag
    guesses[rows] = in_columns(e.held_out(rows, rows) for e in shared)
    scale = len(rows) / known.sum(axis=0).clip(1)  # undoes the pull of the missing entries
    # A label is scored knowing no more of its other tags than some unlabelled row does.
    lacking = np.flatnonzero(task.y < 0) if (task.y < 0).any() else rows
    typical = known & known[np.random.default_rng(0).choice(lacking, size)]
    views = [np.where(k & others, columns, guesses * scale) for k in (known, typical, False)]
    profiles = np.block([[others / (count - 1), 0], [~others, 0], [0 * others, 1]])
    stacked = task._replace(y=np.pad(task.y, (0, 2 * size), constant_values=-1))
    regressors = Regressors(
        with_constant(np.vstack(views)).__getitem__, profiles, task.medians(2, 1)
    )
    fit = stacked.regress(regressors)

    def guessed(rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        return fit.held_out(rows, atoms + 2 * size)

    def held_out_ratios(rows: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        own = np.exp(read(fit.held_out(rows, rows + size)) - read(guessed(rows, rows)))
        return np.where((rows == atoms)[:, None], own, ratios[atoms])

    predicted = linked(shared, Affine(np.append(scale, 1)[:, None] * fit.weights))
    read, (informed, _, uninformed) = predicted.log_link, np.split(fit.outputs, 3)
    ratios = np.where(task.y[:, None] < 0, np.exp(read(informed) - read(uninformed)), 1)
    ones = linked(shared[-1:], Affine(np.eye(count + 1)[:, [-1, -1]])).extension  # on new rows
    ratio = Expert(RATIO, ratios, held_out_ratios, LogLink(1e-6, 0), ones, None)
    return predicted._replace(held_out=guessed, uses_graph=True), ratio


def _remembering(expert: Expert) -> Expert:
    """Tags with the same labelled rows ask the same questions."""
    pairs = cache(lambda key: expert.held_out(*np.frombuffer(key, int).reshape(2, -1)))
    assert expert.deviations is not None
    drawn = cache(partial(expert.deviations, np.random.default_rng(0)))
    return expert._replace(
        held_out=lambda rows, atoms: pairs(np.array([rows, atoms], int).tobytes()),
        deviations=lambda _, rank: drawn(rank),
    )
