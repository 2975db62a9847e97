"""Folders of pictures, and columns of their paths."""

import base64
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from PIL import Image
from sklearn.preprocessing import normalize

import nebc_bayes as nb
from nebc_bayes.tables import pictures
from tests.cli.files import paint

FIT = "fit", "photos", "--label", "colour", "--num-samples", 25


def pictures_of(page):
    found = re.findall('data:image/jpeg;base64,(.*?)"', Path(page).read_text("utf-8"))
    return [Image.open(io.BytesIO(base64.b64decode(each))) for each in found]


def test_a_folder_becomes_a_finished_table_and_nothing_is_embedded_twice(run, embedded):
    colours = paint("photos")
    assert "Read 40 rows (a folder of pictures" in run(*FIT, "--next", "a.csv", "--dry-run").out
    assert not embedded
    assert run(*FIT, "--next", "ask.csv", "--batch", 8).code == 0
    asked = pd.read_csv("ask.csv")
    asked.assign(colour=asked["path"].map(colours)).to_csv("ask.csv", index=False)
    files = "--out", "photos/out.csv", "--save", "model.nc", "--report", "report.html"
    done = run(*FIT, "--answers", "ask.csv", *files)
    assert (done.code, done.err, sum(embedded)) == (0, "", 40)
    out = pd.read_csv("photos/out.csv")
    assert dict(zip(out["path"], out["predicted"], strict=True)) == colours
    assert len(pictures_of("report.html")) >= 10
    assert re.search(r'alt="">\d+\.png</td>', Path("report.html").read_text("utf-8"))

    rule = nb.load("model.nc", encoder=True)[0].rules_[0]
    assert (rule.model, rule.revision) == ("facebook/dinov2-small", "0a1b")
    later = paint("later", 4, (30, 30))
    assert run("predict", "model.nc", "later", "--out", "later.csv").code == 0
    assert pd.read_csv("later.csv")["predicted"].tolist() == list(later.values())


def test_subfolders_can_be_the_labels_and_are_never_features(run, embedded):
    for name, colour in list(paint("photos").items())[:6]:
        Path("photos", colour).mkdir(exist_ok=True)
        Path("photos", name).rename(Path("photos", colour, f"_{name}"))
    Path("photos/._0.png").write_text("a note of macOS")
    done = run("fit", "photos", "--label", "folder", "--out", "out.csv", "--num-samples", 25)
    assert (done.code, done.err) == (0, "")
    assert pd.read_csv("out.csv")["predicted"].value_counts().tolist() == [20, 20]
    assert "Left out (as asked): 'folder'" in run(*FIT, "--next", "a.csv", "--dry-run").out


def test_a_bad_file_is_named_and_gets_no_answer_and_enters_no_page(run, embedded, monkeypatch):
    colours = paint("data/two  spaces")
    monkeypatch.setattr(pictures, "MAX_PIXELS", 10_000)
    Image.new("RGB", (101, 100)).save("data/large.png")
    Path("data/secret.png").write_text("the password")
    Path("data/cut.png").write_bytes(Path("data/two  spaces/0.png").read_bytes()[:200])
    bad = {"large.png": "over 10,000", "secret.png": "damaged", "cut.png": "damaged"}
    bad |= {"gone.png": "missing", "https://example.com/a.png": "missing"}
    files = [*(f"two  spaces/{name}" for name in colours), *bad]
    table = pd.DataFrame({"file": files, "size": np.arange(45) % 3 + 0.5})
    table.assign(colour=pd.Series(colours.values())[:8]).to_csv("data/t.csv", index=False)
    files = "--out", "out.csv", "--next", "ask.html", "--audit", 50
    done = run("fit", "data/t.csv", *FIT[2:], "--images", "file", *files)
    assert done.code == 0
    for name, why in bad.items():
        assert re.search(f"'{name}'.* is {why}", done.err)
    assert pd.read_csv("out.csv")["predicted"].isna().tolist() == [False] * 40 + [True] * 5
    assert len(pictures_of("ask.html")) == 32
    assert (
        "No cell of column 'size' leads"
        in run("fit", "data/t.csv", *FIT[2:], "--images", "size", *files[:2], "--force").err
    )


def test_a_photo_is_upright_and_its_notes_stay_out_of_the_page(run, embedded):
    paint("photos", 3, (40, 20), "jpg")
    (exif := Image.Exif())[0x0112] = 6
    exif[0x010E] = "where I live"
    for path in Path("photos").iterdir():
        Image.open(path).copy().save(path, exif=exif, comment="where I live")
    assert run(*FIT, "--next", "ask.html").code == 0
    shown = pictures_of("ask.html")
    assert [picture.size for picture in shown] == [(20, 40)] * 3
    assert not any(picture.getexif() or "comment" in picture.info for picture in shown)


def test_sixteen_bits_are_scaled_and_not_clipped():
    Image.fromarray(np.array([[0, 2**14, 2**16 - 1]], "u2")).save("deep.png")
    assert np.asarray(pictures.read_picture(Path("deep.png")))[0, :, 0].tolist() == [0, 64, 255]


def test_a_page_of_a_hundred_photos_of_pure_noise_is_under_5_mb(run, embedded):
    paint("photos", 100, (640, 480), "jpg")
    assert run(*FIT, "--next", "ask.html", "--audit", 100).code == 0
    assert len(pictures_of("ask.html")) == 100
    assert Path("ask.html").stat().st_size < 5e6


def test_without_the_extra_the_error_says_what_to_install(run, monkeypatch):
    paint("photos", 3)
    monkeypatch.setattr(pictures, "find_spec", lambda name: None)
    assert "pip install torch transformers" in run(*FIT, "--next", "ask.html").err


def test_the_vectors_are_those_of_transformers():
    transformers = pytest.importorskip("transformers", reason="The extra images is not installed.")
    paths = list(paint(".", 3, (300, 200)))
    found = nb.TableEncoder(images="path").fit_transform(pd.DataFrame({"path": paths}))
    embed = transformers.pipeline("image-feature-extraction", "facebook/dinov2-small", pool=True)
    assert_allclose(found, normalize([embed(path)[0] for path in paths]), atol=1e-5)
