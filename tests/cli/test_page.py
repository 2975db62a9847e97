"""The page of --next, driven in Chromium."""

import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tests.cli.files import paint

MARKUP = '</script><img src="seen.png" onerror="document.title=1"><!-- {{ 7 * 7 }}\n"two, lines"'
WORDS = ["north", "south", "east", "west", "hill", "wet", "dry", "shady"]
FIT = "fit", "notes.csv", "--label", "kind", "--num-samples", 25
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH, so the labelling page was not tested.")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def open_page(browser):
    """Open pages in one profile. None may fail, or ask for anything but itself."""
    context, problems = browser.new_context(offline=True), []
    context.set_default_timeout(10_000)

    def open_page(name="ask.html"):
        page, address = context.new_page(), Path(name).resolve().as_uri()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda each: each.url == address or problems.append(each.url))
        page.goto(address)
        return page

    yield open_page
    context.close()
    assert not problems


@pytest.fixture
def notes():
    words = ["tall green tree", "small red flower"]
    texts = [f"=the {words[n % 2]} {WORDS[n % 5]} {WORDS[5 + n % 3]} {MARKUP}" for n in range(30)]
    table = pd.DataFrame({"note": texts, "guess": "a model's vote", "kind": None})
    table.loc[:1, "kind"] = "tree", "flower"
    table.to_csv("notes.csv", index=False)
    return table


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def search(page, text):
    press(page, "/")
    page.keyboard.type(text)
    press(page, "Enter")


def save(page):
    with page.expect_download() as download:
        press(page, "Control+s")
    download.value.save_as(name := download.value.suggested_filename)
    return pd.read_csv(name, keep_default_na=False)


def test_label_by_keys_reload_save_and_run_the_command_that_the_page_gives(run, notes, open_page):
    notes.drop(columns="guess").to_csv("notes.csv", index=False)
    assert "--answers ask-answers.csv" in run(*FIT, "--next", "ask.html", "--batch", 8).out
    page, given, dialogs = open_page(), {}, []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.type), dialog.accept()))
    assert page.inner_text("#count") == "Row 1 of 8 · 8 left"
    for _ in range(4):
        text = page.text_content("dd")
        assert text in notes["note"].tolist()
        given[text] = "tree" if "green" in text else "flower"
        press(page, "1", "ArrowLeft", "2" if given[text] == "tree" else "1")
    press(page, "ArrowRight")
    page.reload()
    assert (dialogs, page.inner_text("#count")) == (
        ["beforeunload"],
        "Row 6 of 8 · 3 left · 1 skipped",
    )
    given[page.text_content("dd")] = "<b>moss</b>"
    search(page, "<b>moss</b>")
    assert page.locator("#classes span").all_inner_texts() == ["flower", "tree", "<b>moss</b>"]
    assert (page.title(), page.locator("img").count()) == ("Label: kind", 0)

    assert save(page)["note"].str.startswith("'=").tolist() == [True] * 6
    page.reload()
    assert len(dialogs) == 1
    program, *words = shlex.split(page.inner_text("code"))
    assert (program, run(*words, "--out", "out.csv").code) == ("nebc-bayes", 0)
    assert Path("ask2.html").exists()
    labels = pd.read_csv("out.csv")["kind"].set_axis(notes["note"])[2:].dropna()
    assert labels.to_dict() == given


def test_a_closed_tab_keeps_its_work_and_two_pages_do_not_mix(run, notes, open_page):
    for name in "ann.html", "bob.html":
        assert run(*FIT, "--next", name, "--audit", 3).code == 0
    press(page := open_page("ann.html"), "1", "2")
    page.close()
    assert open_page("bob.html").inner_text("#count") == "Row 1 of 3 · 3 left"
    answers = save(open_page("ann.html"))
    assert answers[["kind", "nebc_asked"]].values.tolist() == [
        ["flower", "audit"],
        ["tree", "audit"],
    ]


def test_tags_are_ticked_and_confirmed(run, notes, open_page):
    assert run(*FIT, "--tags", ";", "--next", "ask.html", "--batch", 3).code == 0
    press(page := open_page(), "2", "1", "Enter", "Enter", "1", "2", "1")
    search(page, "a;b")
    assert "A tag cannot" in page.inner_text("#notice")
    search(page, "moss")
    press(page, "Enter")
    assert save(page)["kind"].tolist() == ["flower;tree", "none", "moss;tree"]
    done = run(*FIT, "--tags", ";", "--answers", "ask-answers.csv", "--dry-run")
    assert "Answers: 3 rows labelled" in done.out


def test_many_classes_and_their_parents_on_a_phone(run, notes, open_page):
    lines = [f"herb {n},{'long' * 30} description {n}," for n in range(60)]
    book = ["class,description,parent", "tree,woody,plant", *lines, "flower,in bloom,plant"]
    Path("book.csv").write_text("\n".join(book))
    assert run(*FIT, "--codebook", "book.csv", "--next", "ask.html", "--audit", 3).code == 0
    (page := open_page()).set_viewport_size({"width": 340, "height": 640})
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert page.locator("#classes span").all_inner_texts()[-3:] == ["plant", "tree", "flower"]
    for text in "PLA", "bloom", "herb 5":
        search(page, text)
    assert save(page)["kind"].tolist() == ["plant", "flower", "herb 5"]
    assert "3 rows labelled" in run(*shlex.split(page.inner_text("code"))[1:], "--dry-run").out


def test_a_picture_shows_and_the_first_class_is_added_by_hand(run, embedded, open_page):
    paint("photos", 6)
    assert run("fit", "photos", "--label", "colour", "--next", "ask.html").code == 0
    page = open_page()
    assert (
        page.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)") == 24
    )
    search(page, "red")
    press(page, "1")
    assert save(page)["colour"].tolist() == ["red", "red"]


def test_the_page_holds_no_hidden_column_and_no_guess(run, notes):
    notes.assign(
        note=notes["note"].str[1:], guess=["tree", "flower"] * 15, salary="undisclosed"
    ).to_excel("t.xlsx", index=False)
    book = pytest.importorskip("openpyxl").load_workbook("t.xlsx")
    book.active.column_dimensions["D"].hidden = True
    book.save("t.xlsx")
    for _ in range(2):  # A page holds nobody's work, so the second run may replace it.
        done = run("fit", "t.xlsx", *FIT[2:], "--votes", "guess", "--next", "ask.html")
        assert (done.code, "hidden column 'salary'" in done.err) == (0, True), done.err
    text = Path("ask.html").read_text("utf-8")
    assert "undisclosed" not in text
    assert '"columns": ["note", "kind", "nebc_row", "nebc_asked"]' in text
    assert (text.count('"tree"'), text.count('"flower"')) == (1, 1)
    assert "its button saves" in run(*FIT, "--answers", "ask.html", "--dry-run").err
