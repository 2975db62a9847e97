"""What each step of a fit will do. Only here is a setting refused, replaced or given a default."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from nebc_bayes._checks import check_alpha, check_choice, check_count, check_gamma
from nebc_bayes._numerics import require_memory
from nebc_bayes.bases.choice import FitBase, choose_base, kind_of
from nebc_bayes.calibration.design import DESIGNS
from nebc_bayes.graph.truncation import WHOLE
from nebc_bayes.inference.combinations import refuse_conflicts
from nebc_bayes.inference.problem import SAMPLERS, read_schedule
from nebc_bayes.inference.rows import Features
from nebc_bayes.inference.solved import require_room_for_labels
from nebc_bayes.observations.record import Observations
from nebc_bayes.samplers.schedule import Schedule

_WHOLE_WALK_LIMIT = 500  # rows; above it B is truncated unless max_atoms says otherwise
_ATOMS_KEPT, _MANY_ROWS = 32, 50_000  # Above so many rows, half as many atoms are kept.
_ANCHORS_KEPT = 4  # of a row's anchors; a long walk forgets its start, and the far ends only blur


class Plan(NamedTuple):
    fit_base: FitBase
    base_name: str
    holds_out: bool  # whether labels are predicted from the others, before the sampler runs
    gamma: float | None  # None leaves γ, or α, to the labels
    alpha: float | None
    anchors: int | str | None  # "auto" lets held-out labels choose
    given: tuple[str, ...]  # which of those three the user fixed
    atoms_kept: int
    anchors_kept: int
    label_design: str | None
    calibrates: bool | None  # whether the label model runs. None leaves that to the base.
    sampler: str
    schedule: Schedule


def plan_fit(settings: Any, observed: Observations, features: Features, options: set[str]) -> Plan:
    """Check a `DDDClassifier`'s parameters against what was observed.

    `options` names the inputs and settings that the user gave, as `combinations.py` does.
    """
    size, kind = len(observed.y), kind_of(settings.base)
    sampler = check_choice(settings.sampler, "sampler", ("auto", *SAMPLERS, "joint"))
    alpha = None if settings.alpha is None else check_alpha(settings.alpha)
    gamma = None if settings.gamma is None else check_gamma(settings.gamma)
    anchors, design = _count(settings.anchors, "anchors"), settings.label_design
    if design is not None:
        check_choice(design, "label_design", DESIGNS)
    found = {
        "counts": observed.counts is not None,
        "votes_alone": (observed.named < 0).all(),
        "coarse": observed.coarse.any(),
        "sparse": not isinstance(features.X, np.ndarray),
        "alpha=0": alpha == 0,
    }
    options = options | {f"base={kind}", f"sampler={sampler}"} | set(filter(found.get, found))
    refuse_conflicts(options)

    joint, counts = sampler == "joint", observed.counts is not None
    base = "logistic" if counts and kind == "auto" else settings.base
    holds_out = not (joint or counts)
    stated = "label_design" in options or any(
        told is not None for told in (observed.shares, observed.audit, observed.label_probability)
    )
    stated |= observed.batches is not None and design is not None
    # The default base spreads the labels itself, so that anchors gain little under it.
    if anchors == "auto" and (not holds_out or gamma is not None or kind in ("auto", "graph_gp")):
        anchors = None
    if gamma is None and observed.votes is not None:
        gamma = 0.0  # A walk would give a row the votes of its neighbours.
    atoms = _count(settings.max_atoms, "max_atoms") or WHOLE
    if atoms == WHOLE:
        what = f"Sampling with a dense B of {size:,} rows"
        require_memory(100.0 * size**2, what, 'Use max_atoms="auto", which truncates B.')
    usual_atoms = WHOLE if size <= _WHOLE_WALK_LIMIT else _ATOMS_KEPT // (1 + (size > _MANY_ROWS))
    return Plan(
        schedule=_schedule(settings, size, correlated=joint or (counts and alpha is not None)),
        fit_base=choose_base(base, joint, features.X, features.given, observed),
        base_name=base if isinstance(base, str) else type(base).__name__,
        holds_out=holds_out,
        gamma=gamma,
        alpha=alpha,
        anchors=anchors,
        given=tuple(name for name in ("gamma", "alpha", "anchors") if name in options),
        atoms_kept=usual_atoms if atoms == "auto" else atoms,
        anchors_kept=_ANCHORS_KEPT if atoms == "auto" else atoms,
        label_design=None if counts else design,
        calibrates=stated or (None if holds_out and design is not None else False),
        sampler=sampler,
    )


def read_seed(random_state: Any) -> int:
    if not isinstance(random_state, Integral):
        random_state = check_random_state(random_state).randint(2**31)
    return check_count(random_state, "random_state", 0)


def _schedule(settings: Any, size: int, correlated: bool) -> Schedule:
    draws, seed = settings.num_samples, read_seed(settings.random_state)
    if draws == "auto":
        draws = int(np.clip(2_500_000 // size, 50, 250)) * (4 if correlated else 1)
    schedule = read_schedule(
        draws, settings.num_chains, settings.num_warmup, seed, settings.progress
    )
    require_room_for_labels(schedule, size)
    return schedule


def _count(value: Any, name: str) -> Any:
    return value if value in (None, "auto") else check_count(value, name)
