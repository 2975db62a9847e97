"""`fit` and `predict`. Each takes the flags and the list in which the run's warnings gather."""

import sys
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from nebc_bayes._files import check_writable, replacing
from nebc_bayes.cli import intake, writing
from nebc_bayes.cli.columns import Rule
from nebc_bayes.cli.encoding import length_scales
from nebc_bayes.cli.formats import MAX_COLUMNS
from nebc_bayes.cli.table import tidy
from nebc_bayes.cli.wording import as_flags

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from nebc_bayes.estimators.ddd import DDDClassifier


def fit(args: Namespace, warned: list[str]) -> None:
    _check_outputs(args, [args.table], ["out", "report", "save"])
    data = intake.for_fitting(args)
    assert data.labels is not None
    scaling = "Numbers are standardised" if args.standardize else "Numbers keep their own scales"
    _say(args, *data.account(MAX_COLUMNS if args.dry_run else 20), scaling)
    if args.out:
        writing.check_fits_a_sheet(args.out, data.table, len(args.classes) or data.labels.nunique())
    if args.dry_run:
        return

    from nebc_bayes.cli.report import write_report
    from nebc_bayes.storage.file import write_model

    _show_stage(args, "Fitting…")
    model = _classifier(args, data).fit(data.features, data.labels)
    _show_stage(args, "Working out each row's answers…")
    answers = model.results(level=args.level)
    _say(args, "", as_flags(model.summary()))
    # No file takes its place until all are written.
    with ExitStack() as drafts:
        if args.out:
            _write_result(drafts.enter_context(replacing(args.out)), data, answers)
        if args.save:
            rules = [rule._asdict() for rule in data.rules]
            write_model(model, drafts.enter_context(replacing(args.save)), rules)
        if args.report:
            path = drafts.enter_context(replacing(args.report))
            write_report(path, args.table.name, data, model, answers, args.level, warned)
    _say(args, *(f"Wrote {path}" for path in (args.out, args.report, args.save) if path))


def predict(args: Namespace, warned: list[str]) -> None:
    _check_outputs(args, [args.table, args.model], ["out"])

    from nebc_bayes.estimators.ddd import DDDClassifier
    from nebc_bayes.storage.file import read_model

    model, stored = read_model(args.model)
    data = intake.for_predicting(args, _rules(model, stored, args.model))
    _say(args, *data.account(MAX_COLUMNS if args.dry_run else 20))
    if args.out:
        writing.check_fits_a_sheet(args.out, data.table, len(model.classes_))
    if args.dry_run:
        return
    _show_stage(args, "Predicting…")
    options = {"level": args.level} if isinstance(model, DDDClassifier) else {}
    answers = model.results(data.features, **options)
    with replacing(args.out) as draft:
        _write_result(draft, data, answers)
    for flag, meaning in (("far", "lie far from the fitted data"), ("unreached", "reach no label")):
        if count := answers[flag].sum():
            rows = f"{count:,} of {len(answers):,} rows"
            print(f"warning: {rows} {meaning}; see the column {flag}.", file=sys.stderr)
    _say(args, f"Wrote {args.out}")


def _classifier(args: Namespace, data: intake.Intake) -> "DDDClassifier":
    from nebc_bayes.estimators.ddd import DDDClassifier

    shares = args.class_proportions
    return DDDClassifier(
        base=args.base,
        sampler=args.sampler,
        alpha=args.alpha,
        gamma=args.gamma,
        class_proportions=shares and {tidy(name): share for name, share in shares},
        num_samples=args.num_samples or "auto",
        num_chains=args.num_chains,
        num_warmup=args.num_warmup,
        n_neighbors=args.n_neighbors,
        # Held by the model, so that after `load` it takes the table's numbers as they are.
        length_scales=length_scales(data.features, data.rules) if args.standardize else None,
        unlabeled=None,
        classes=[tidy(name) for name in args.classes] or None,
        progress=not args.quiet and sys.stderr.isatty(),
        random_state=args.seed,
    )


def _rules(model: "BaseEstimator", stored: list[dict] | None, path: Path) -> list[Rule]:
    if stored is not None:
        return [Rule(**rule) for rule in stored]
    usable = hasattr(model, "results") and model.graph != "precomputed"
    if not usable or not hasattr(model, "feature_names_in_"):
        raise ValueError(
            f"{path} does not say which columns it classifies by. Make it with fit --save, or in "
            f"Python from a classifier that was fitted to a DataFrame of features."
        )
    return [Rule(name, "number") for name in model.feature_names_in_]


def _check_outputs(args: Namespace, inputs: list[Path], flags: list[str]) -> None:
    """Refuse before any slow work what would fail, or destroy a file, after it."""
    outputs = {f"--{flag}": path for flag in flags if (path := getattr(args, flag))}
    if not outputs and not args.dry_run:
        wanted = ", ".join(f"--{flag}" for flag in flags)
        raise ValueError(f"Nothing would be written. Give {wanted} or --dry-run.")
    if args.out:
        writing.check_format(args.out)
    taken = dict.fromkeys(inputs, "an input")
    for flag, path in outputs.items():
        check_writable(path)
        for other, owner in taken.items():
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise ValueError(f"{flag} would overwrite {other}, which is {owner}. Rename it.")
        taken[path] = flag


def _write_result(path: Path, data: intake.Intake, answers: pd.DataFrame) -> None:
    writing.write_result(path, data.table, answers, data.numbers(), data.numerals.decimal)


def _say(args: Namespace, *lines: str) -> None:
    if not args.quiet:
        # A redirected console on Windows has no γ, and that must not cost the result.
        encoding = sys.stdout.encoding or "utf-8"
        print("\n".join(lines).encode(encoding, "replace").decode(encoding), flush=True)


def _show_stage(args: Namespace, stage: str) -> None:
    if not args.quiet and sys.stderr.isatty():
        print(stage, file=sys.stderr, flush=True)
