"""`fit` and `predict`. Each takes the flags and the list in which the run's warnings gather."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from nebc_bayes._files import check_writable, replacing
from nebc_bayes._messages import warn
from nebc_bayes.cli import asking, intake, output
from nebc_bayes.cli.arguments import build_parser
from nebc_bayes.cli.wording import say
from nebc_bayes.io import overwriting, reader, xlsx
from nebc_bayes.io.replies import whose
from nebc_bayes.io.table import MAX_COLUMNS, Table
from nebc_bayes.io.writer import SUFFIXES
from nebc_bayes.tables.cells import listed, tidy
from nebc_bayes.tables.choosing import account
from nebc_bayes.tables.earlier_answers import ANSWERS
from nebc_bayes.tables.encoding import encode, feature_names, vector_columns

if TYPE_CHECKING:
    from nebc_bayes.estimators.ddd_classifier import DDDClassifier

_LARGE_TEXT = 50_000_000  # bytes, above which `predict` takes a file in pieces
_NOT_WITH_TAGS = """accept anchors base class_proportions disputed exact labellers map
num_chains num_warmup prior_proba sampler votes"""


def fit(args: Namespace, warned: list[str]) -> None:
    for flag in "audit", "disputed":
        if getattr(args, flag) and not args.next:
            raise ValueError(f"--{flag} needs a file for its rows. Name one with --next.")
    usual = vars(build_parser().parse_args(["fit", "", "--label", ""]))
    for flag in _NOT_WITH_TAGS.split():
        if args.tags and vars(args).get(flag) != usual.get(flag):
            raise ValueError(f"--{flag.replace('_', '-')} does not combine with --tags. Drop it.")
    inputs = [args.table, *(whose(path)[1] for path in args.answers)]
    files = _outputs(args, inputs, ["out", "report", "save", "next"])
    data = intake.for_fitting(args)
    if args.map and (not args.report or data.numbers("map").dropna().iloc[:, 1:].empty):
        raise ValueError(
            f"--map needs --report and two columns of numbers; got {listed(args.map)}."
        )
    classes = {*map(tidy, args.order + args.classes), *data.labels.dropna(), *data.votes["label"]}
    protect = partial(_protect, args, files, data.pieces_with_answers, data.finder.label, classes)
    protect()
    _say(args, *data.account(MAX_COLUMNS if args.dry_run else 20, args.tags), *_remarks(args, data))
    if args.dry_run:
        return

    model = None
    if len(classes) > 1 and (data.labels.notna().any() or len(data.votes)):
        from nebc_bayes.cli.findings import findings

        _show_stage(args, "Fitting…")
        model = _fit(args, data)
        if not args.quiet:
            _say(args, *findings(args, data, model))
    else:
        _say(args, "", "A model needs labels of two classes. Until then, --next explores.")
        if unwritten := [str(files.pop(flag)) for flag in list(files) if flag != "next"]:
            warn(f"There is no model yet, so {listed(unwritten)} is not written.")
    rows = asking.rows_to_ask(args, data, model) if args.next else pd.Index([])
    if args.next and not len(rows):
        warn(f"No row is left to ask about, so {files.pop('next')} is not written.")

    protect()  # Somebody may have saved a file during the fit.
    with ExitStack() as stack:  # No file takes its place until all are written.

        def draft(flag: str) -> Path:
            return stack.enter_context(replacing(files[flag]))

        if model is not None:
            _write_fit(args, data, model, warned, draft)
        if len(rows):
            asking.write_questions(draft("next"), data, rows, audit=bool(args.audit))
    for path in files.values():
        overwriting.remember(path)
    _say(args, "", *(f"Wrote {path}" for flag, path in files.items() if flag != "next"))
    if len(rows):
        answers = " ".join(shlex.quote(str(path)) for path in (*args.answers, args.next))
        none = " (none, for a row with no tag)" if args.tags else ""
        _say(
            args,
            f"Wrote {args.next}, with {len(rows):,} {'random ' * bool(args.audit)}rows to label. "
            f"Fill in {data.labels.name!r} there{none}, and run again with: --answers {answers}",
        )


def predict(args: Namespace, warned: list[str]) -> None:
    files = _outputs(args, [args.table, args.model], ["out"])

    from nebc_bayes.answers.new_batch import batch_shares
    from nebc_bayes.estimators.ddd_classifier import DDDClassifier
    from nebc_bayes.estimators.extras import Extras
    from nebc_bayes.storage.file import read_model

    model, stored, _ = read_model(args.model)
    rules = intake.stored_rules(model, stored, args)
    classes = list(map(str, getattr(model, "tags_", model.classes_)))
    source = intake.open_source(args, names := [rule.column for rule in rules])
    if model.rows_.votes is not None and not args.votes:
        args.votes = [name for name in model.rows_.votes.sources if name in source.layout.titles]
    Extras(None, args.prior_proba or None, args.votes or None).check_against(model.rows_.extras)
    left_out = intake.unused_columns(source.layout, rules, classes) | intake.opined(vars(args))
    large = source.grid.num_rows > 2 * reader.ROWS or args.table.stat().st_size > _LARGE_TEXT
    if args.table.is_dir() or args.scheduler or (large if args.stream is None else args.stream):
        read = f"Reading {args.table} ({source.layout.description}, streamed)"
    else:
        source = source.in_memory()
        read = f"Read {len(source.whole().rows):,} rows ({source.layout.description})"
    _protect(args, files, source.pieces, None, classes)
    _say(args, read, *account(rules, left_out, MAX_COLUMNS if args.dry_run else 20))
    if args.dry_run:  # The first piece shows most of what can go wrong.
        encode(next(source.pieces()).columns(names), rules)
        return
    _show_stage(args, "Predicting…")
    options = {"level": args.level, "exact": args.exact} if isinstance(model, DDDClassifier) else {}
    answer = model.answering(**options)
    even = {"prior_proba": [[1 / len(classes)] * len(classes)]} if args.prior_proba else {}
    probe = answer(pd.DataFrame(0.0, [-1], feature_names(rules)), **even)
    job = output.Job(rules, left_out, answer, probe, None, partial(intake.opinions, args))
    with replacing(args.out) as draft:
        totals = output.write_answers(draft, job, source, args.scheduler)
        if not totals["rows"]:
            raise ValueError(f"No row has a value in {listed(names)}. Is this the right table?")
    overwriting.remember(args.out)
    for flag, meaning in (("far", "lie far from the fitted data"), ("unreached", "reach no label")):
        if count := totals[flag]:
            warn(f"{count:,} of {totals['rows']:,} rows {meaning}; see the column {flag}.")
    if isinstance(model, DDDClassifier):
        with suppress(ValueError):  # A fit may have no rows that a batch can be compared to.
            shares = batch_shares(model.record_, totals, args.level)
            title = f"Shares of the classes in these rows, with {100 * args.level:g}% intervals:"
            _say(args, "", title, shares.to_string(float_format="{:.1%}".format), "")
    _say(args, f"Wrote {args.out}")


def _remarks(args: Namespace, data: intake.Intake) -> Iterator[str]:
    kinds = {rule.kind for rule in data.rules}
    if kinds & {"number", "date"}:
        yield "Numbers are standardised" if args.standardize else "Numbers keep their own scales"
    if "words" in kinds and args.embed:
        yield "Without --dry-run, the sentence model embeds the text in place of TF-IDF"


def _fit(args: Namespace, data: intake.Intake) -> "DDDClassifier":
    from nebc_bayes.estimators.ddd_classifier import DDDClassifier
    from nebc_bayes.estimators.multi_label import MultiLabelDDD

    # The files say how their rows were picked. Of the table's own labels nothing is known.
    audited, shares = data.labels.index.isin(data.replies.audited), args.class_proportions
    design = "random" if audited.sum() == data.labels.count() else "auto"
    design = "chosen" if len(data.replies.chosen) else design
    model = MultiLabelDDD(separator=args.tags) if args.tags else DDDClassifier()
    # A flag that has a parameter's name sets that parameter, unless it is set again here.
    settings = vars(args) | {
        "label_design": design if args.label_design == "auto" else args.label_design,
        "class_proportions": shares and {tidy(name): share for name, share in shares},
        "num_samples": args.num_samples or "auto",
        # The model holds them, so that after `load` it takes the table's numbers as they are.
        "length_scales": data.length_scales(),
        "vector_columns": vector_columns(data.rules),
        "unlabeled": None,
        "classes": [tidy(name) for name in args.classes] or None,
        "progress": not args.quiet and sys.stderr.isatty(),
        "random_state": args.seed,
    }
    model.set_params(**{name: settings[name] for name in model.get_params().keys() & settings})
    grades = pd.CategoricalDtype([tidy(name) for name in args.order], ordered=True)
    return model.fit(
        data.features,
        data.labels.astype(grades) if args.order else data.labels,
        **({"votes": data.votes} if len(data.votes) else {}),
        **({"prior_proba": data.numbers("prior_proba")} if args.prior_proba else {}),
        audit=audited if audited.any() else None,
        groups=data.texts("groups").iloc[:, 0] if args.groups else None,
        rows_left_out=data.rows_left_out,
    )


def _write_fit(
    args: Namespace,
    data: intake.Intake,
    model: "DDDClassifier",
    warned: list[str],
    draft: Callable[[str], Path],
) -> None:
    answer = model.answering(level=args.level, exact=args.exact)
    if args.out or args.report:
        _show_stage(args, "Working out each row's answers…")
        answers = answer()
    if args.out:
        opinions = partial(intake.opinions, args)
        job = output.Job(data.rules, data.left_out, answer, answers, data.replies.labels, opinions)
        if args.accept:
            from nebc_bayes.answers.acceptance import accepted

            job = replace(job, least=accepted(model.record_, args.accept, args.level)[0])
        output.write_answers(draft("out"), job, data.source, args.scheduler)
    if args.save:
        from nebc_bayes.storage.file import write_model

        write_model(model, draft("save"), [rule.stored() for rule in data.rules])
    if args.report:
        from nebc_bayes.cli.report import write_report

        write_report(draft("report"), args.table.name, data, model, answers, args.level, warned)


def _outputs(args: Namespace, inputs: list[Path], flags: list[str]) -> dict[str, Path]:
    """Return the files to write. Refuse before any slow work those that would fail after it."""
    files = {flag: path for flag in flags if (path := getattr(args, flag))}
    if not files and not args.dry_run and not getattr(args, "answers", None):
        wanted = ", ".join(f"--{flag}" for flag in flags)
        raise ValueError(f"Nothing would be written. Give {wanted} or --dry-run.")
    taken = dict.fromkeys(inputs, "an input")
    for flag, path in files.items():
        if flag in ("out", "next") and path.suffix.lower() not in SUFFIXES:
            raise ValueError(f"The name of --{flag} must end in {', '.join(SUFFIXES)}; got {path}.")
        if args.table.resolve() in path.resolve().parents:
            raise ValueError(f"--{flag} would become part of the table {args.table}. Move it.")
        check_writable(path)
        for other, owner in taken.items():
            both_exist = path.exists() and other.exists()
            if path.samefile(other) if both_exist else path.resolve() == other.resolve():
                raise ValueError(f"--{flag} would overwrite {other}, which is {owner}. Rename it.")
        taken[path] = f"--{flag}"
    return files


def _protect(
    args: Namespace,
    files: dict[str, Path],
    pieces: Callable[[], Iterable[Table]],
    label: str | None,
    classes: Collection[str],
) -> None:
    """Refuse to overwrite somebody's work, and to write a sheet that cannot hold the table."""
    for flag, path in files.items():
        if not args.force and (work := overwriting.work_in(path, pieces, label, classes)):
            raise ValueError(
                f"--{flag} would overwrite {path}, which {work}. Choose a new name, and put "
                f"any file of answers under --answers. To overwrite it, add --force."
            )
    if "out" in files and args.out.suffix.lower() == ".xlsx":
        xlsx.check_fits((piece.cells for piece in pieces()), len(classes) + len(ANSWERS))


def _say(args: Namespace, *lines: str) -> None:
    if not args.quiet:
        say("\n".join(lines))


def _show_stage(args: Namespace, stage: str) -> None:
    if not args.quiet and sys.stderr.isatty():
        print(stage, file=sys.stderr, flush=True)
