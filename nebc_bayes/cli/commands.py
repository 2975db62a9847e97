"""`fit` and `predict`. Each takes the flags and the list in which the run's warnings gather."""

import math
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from nebc_bayes._files import check_writable, replacing
from nebc_bayes._messages import warn
from nebc_bayes.cli import asking, intake, streaming, writing
from nebc_bayes.cli.formats import MAX_COLUMNS
from nebc_bayes.cli.replies import holds_unsaved_answers
from nebc_bayes.cli.result import write_result
from nebc_bayes.cli.wording import say
from nebc_bayes.tables.cells import listed, tidy
from nebc_bayes.tables.encoding import vector_columns

if TYPE_CHECKING:
    from nebc_bayes.estimators.ddd_classifier import DDDClassifier

_SMALL_FILE = 10**6  # bytes; nobody labels more by hand, and a large output is slow to read


def fit(args: Namespace, warned: list[str]) -> None:
    _check_loop(args)
    _check_outputs(args, [args.table, *args.answers], ["out", "report", "save", "next"])
    sampled = streaming.read_sample(args) if streaming.should_sample(args) else None
    data = intake.for_fitting(args, sampled and sampled.table)
    assert data.labels is not None
    _protect_answers(args, data)
    _say(args, *data.account(MAX_COLUMNS if args.dry_run else 20), *_remarks(args, data))
    num_classes = len(args.classes) or data.labels.nunique()
    if args.out:
        writing.check_fits_a_sheet(args.out, data.table, num_classes)
    if args.dry_run:
        return

    model = None
    files = {flag: path for flag in ("out", "report", "save") if (path := getattr(args, flag))}
    if num_classes > 1 and data.labels.notna().any():
        from nebc_bayes.cli.findings import findings

        _show_stage(args, "Fitting…")
        model = _fit(args, data, sampled.rows_left_out if sampled else 0)
        if not args.quiet:
            _say(args, *findings(args, data, model))
    else:
        _say(args, "", "A model needs labels of two classes. Until then, --next explores.")
        if files:
            warn(f"There is no model yet, so {listed(map(str, files.values()))} is not written.")
    rows = asking.rows_to_ask(args, data, model) if args.next else pd.Index([])

    # No file takes its place until all are written.
    with ExitStack() as drafts:
        if model is not None:
            _write_fit(args, data, model, sampled, warned, drafts)
        if len(rows):
            draft = drafts.enter_context(replacing(args.next))
            asking.write_questions(draft, data, rows, audit=bool(args.audit))
    _say(args, "", *(f"Wrote {path}" for path in files.values() if model is not None))
    if len(rows):
        answers = " ".join(shlex.quote(str(path)) for path in (*args.answers, args.next))
        kind = "random rows" if args.audit else "rows"
        _say(
            args,
            f"Wrote {args.next}, with {len(rows):,} {kind} to label. Fill in {data.labels.name!r} "
            f"there, and run again with: --answers {answers}",
        )
    elif args.next:
        warn(f"No row is left to ask about, so {args.next} is not written.")


def predict(args: Namespace, warned: list[str]) -> None:
    _check_outputs(args, [args.table, args.model], ["out"])

    from nebc_bayes.estimators.ddd_classifier import DDDClassifier
    from nebc_bayes.storage.file import read_model

    model, stored = read_model(args.model)
    rules = intake.stored_rules(model, stored, args.model)
    source = streaming.source_to_predict(args, [rule.column for rule in rules])
    data = (
        streaming.first_rows(args, source, rules) if source else intake.for_predicting(args, rules)
    )
    read, *columns = data.account(MAX_COLUMNS if args.dry_run else 20)
    _say(args, f"Reading {args.table} ({source.description})" if source else read, *columns)
    if args.out:
        writing.check_fits_a_sheet(args.out, data.table, len(model.classes_))
    if args.dry_run:
        return
    _show_stage(args, "Predicting…")
    options = {"level": args.level, "exact": args.exact} if isinstance(model, DDDClassifier) else {}
    answer = model.answering(**options)
    with replacing(args.out) as draft:
        if source:
            totals = streaming.write_answers(draft, args, source, data, answer)
        else:
            write_result(draft, data, answers := answer(data.features))
            totals = streaming.count_flags(answers)
    for flag, meaning in (("far", "lie far from the fitted data"), ("unreached", "reach no label")):
        if count := totals[flag]:
            rows = f"{count:,} of {totals['rows']:,} rows"
            print(f"warning: {rows} {meaning}; see the column {flag}.", file=sys.stderr)
    _say(args, f"Wrote {args.out}")


def _remarks(args: Namespace, data: intake.Intake) -> Iterator[str]:
    kinds = {rule.kind for rule in data.rules}
    if kinds & {"number", "date"}:
        yield "Numbers are standardised" if args.standardize else "Numbers keep their own scales"
    if "words" in kinds and args.embed:
        yield f"Without --dry-run, {args.embed} embeds the text in place of TF-IDF"


def _fit(args: Namespace, data: intake.Intake, rows_left_out: int) -> "DDDClassifier":
    audited = data.features.index.isin(data.replies.audited)
    audit = audited if audited.any() else None
    return _classifier(args, data).fit(
        data.features, data.labels, audit=audit, rows_left_out=rows_left_out
    )


def _label_design(data: intake.Intake) -> str:
    """The files say how their rows were picked. Of the table's own labels nothing is known."""
    assert data.labels is not None
    if len(data.replies.chosen):
        return "chosen"
    return "random" if len(data.replies.audited) == data.labels.count() else "auto"


def _classifier(args: Namespace, data: intake.Intake) -> "DDDClassifier":
    from nebc_bayes.estimators.ddd_classifier import DDDClassifier

    shares = args.class_proportions
    return DDDClassifier(
        base=args.base,
        label_design=_label_design(data) if args.label_design == "auto" else args.label_design,
        sampler=args.sampler,
        alpha=args.alpha,
        gamma=args.gamma,
        class_proportions=shares and {tidy(name): share for name, share in shares},
        num_samples=args.num_samples or "auto",
        num_chains=args.num_chains,
        num_warmup=args.num_warmup,
        n_neighbors=args.n_neighbors,
        # Held by the model, so that after `load` it takes the table's numbers as they are.
        length_scales=data.length_scales(),
        vector_columns=vector_columns(data.rules),
        unlabeled=None,
        classes=[tidy(name) for name in args.classes] or None,
        progress=not args.quiet and sys.stderr.isatty(),
        random_state=args.seed,
    )


def _write_fit(
    args: Namespace,
    data: intake.Intake,
    model: "DDDClassifier",
    sampled: streaming.Sampled | None,
    warned: list[str],
    drafts: ExitStack,
) -> None:
    if args.out or args.report:
        _show_stage(args, "Working out each row's answers…")
        answers = model.results(level=args.level, exact=args.exact)
    if args.out and sampled:
        answer, draft = (
            model.answering(level=args.level, exact=args.exact),
            drafts.enter_context(replacing(args.out)),
        )
        streaming.write_answers(draft, args, sampled.source, data, answer, answers)
    elif args.out:
        write_result(drafts.enter_context(replacing(args.out)), data, answers)
    if args.save:
        from nebc_bayes.storage.file import write_model

        rules = [rule.stored() for rule in data.rules]
        write_model(model, drafts.enter_context(replacing(args.save)), rules)
    if args.report:
        from nebc_bayes.cli.report import write_report

        path = drafts.enter_context(replacing(args.report))
        write_report(path, args.table.name, data, model, answers, args.level, warned)


def _check_loop(args: Namespace) -> None:
    if args.next:
        writing.check_format(args.next, "--next")
    elif args.audit:
        raise ValueError("--audit needs a file for its rows. Name one with --next.")


def _protect_answers(args: Namespace, data: intake.Intake) -> None:
    """Labels cost a person's time, so their only copy is never replaced."""
    assert data.labels is not None
    for flag, path, limit in (("--next", args.next, math.inf), ("--out", args.out, _SMALL_FILE)):
        small = path and path.is_file() and path.stat().st_size < limit
        if small and holds_unsaved_answers(path, data.table.text[data.own_columns], data.labels):
            raise ValueError(
                f"{flag} would overwrite {path}, which holds answers. Keep it under --answers, "
                f"and give {flag} a new name."
            )


def _check_outputs(args: Namespace, inputs: list[Path], flags: list[str]) -> None:
    """Refuse before any slow work what would fail, or destroy a file, after it."""
    outputs = {f"--{flag}": path for flag in flags if (path := getattr(args, flag))}
    if not outputs and not args.dry_run and not getattr(args, "answers", None):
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


def _say(args: Namespace, *lines: str) -> None:
    if not args.quiet:
        say("\n".join(lines))


def _show_stage(args: Namespace, stage: str) -> None:
    if not args.quiet and sys.stderr.isatty():
        print(stage, file=sys.stderr, flush=True)
