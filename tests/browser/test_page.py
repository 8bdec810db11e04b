"""The page in Chromium, against the Python client and the original models."""

import functools
import http.server
import io
import os
import re
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tenfold
import texts
from browsers import People, printed
from commands import ok
from manual import PAGES, samples
from onnx_graphs import Net, reference
from serving import Gate, serving, wait_until
from tenfold.cli.demo_files import DATA, as_input
from tenfold.serve import RemoteClient, Service

ROW = {"age": 52, "city": "Lima", "income": None, "dose": -0.004, "plan": "plus", "visits": 3}
HEADER = ",".join(ROW)


def frame_of(table, *rows):
    return pd.DataFrame(rows).astype({"income": float}).rename(columns=table.names)


def assert_shows(tab, table, row):
    """The page rounds to a tenth of a per cent at the coarsest."""
    frame = frame_of(table, row)
    assert tab.text("#answer") == table.estimator.predict(frame)[0]
    expected = table.estimator.predict_proba(frame)[0]
    assert tab.scores() == pytest.approx(expected, abs=table.error + 5e-4)


def png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def test_a_form_with_a_gap_and_text_and_a_reload(tab, table, site):
    tab.open(site.url).fill(ROW).predict()
    assert_shows(tab, table, ROW)
    request = tab.download("Download the request")
    assert tab.text("#bytes") == request[256:352].hex(" ")
    assert re.search(rf"your data[\d.]+ m?s{len(request) / 1000:.3g} kB", tab.text("#traffic"))
    key, sent = tab.text("#facts"), tab.sent("keys")
    assert sent == 1

    other = ROW | {"city": "Rome", "income": 21000.5}
    tab.open(site.url).fill(other).predict()
    assert_shows(tab, table, other)
    assert "'city' has a category that the model was not fitted on" in tab.text("#result")
    assert (tab.text("#facts"), tab.sent("keys")) == (key, sent)

    stored = site.metric("stored_keys")
    assert tab.press("Replace my key").text("#facts") != key
    assert site.metric("stored_keys") == stored - 1
    tab.page.get_by_label("Keep my key").uncheck()
    key = tab.settle().text("#facts")
    assert tab.open(site.url).text("#facts") != key


def test_a_value_that_is_refused_is_not_sent(tab, table, site):
    tab.open(site.url)
    for change, words in [
        ({"age": 9000}, "Column 'age' is outside the range that the model takes. Give a number"),
        ({"age": None}, "Column 'age' is empty, and the model needs it."),
        ({"age": "old"}, "Column 'age' is not a number."),
        ({"income": "21,000"}, "could have a decimal comma"),
        ({"city": "LIMA"}, "differs from a known category only in case"),
    ]:
        assert words in tab.fill(ROW | change).predict().error
        control = tab.page.get_by_label(*change, exact=True)
        assert control.evaluate("x => x === document.activeElement && x.ariaInvalid") == "true"
    assert (tab.sent("keys"), tab.sent("jobs")) == (0, 0)
    stated = re.search(r"from (\S+) to (\S+)\.$", tab.fill(ROW | {"age": 9000}).predict().error)
    # The stated ends are sent. So far from any sample, they take the scores out of range.
    for end in stated.groups():
        assert "Your data is too unlike" in tab.fill({"age": end}).predict().error


def test_a_wrong_token_and_then_the_keyboard_alone(tab, table, tmp_path):
    with serving(table.model, tmp_path, users=["ann"]) as site:
        assert not tab.open(site.url).page.locator("#failure").is_visible()
        assert "does not accept this token" in tab.sign_in("wrong").error
        assert "has spaces or other signs" in tab.sign_in("né e").error
        keys = tab.page.keyboard
        tab.page.get_by_label("Token").fill(site.tokens["ann"])
        keys.press("Enter")
        tab.settle()
        for value in ROW.values():
            keys.press("Tab")
            keys.type("" if value is None else str(value))
        keys.press("Enter")
        assert_shows(tab.settle(), table, ROW)
        assert tab.open(site.url).page.locator("#input").is_visible()

        (tmp_path / "tokens.txt").write_text("bob a-token-of-his-own-choice\n")
        assert "does not accept this token" in tab.fill(ROW).predict().error
        assert_shows(tab.sign_in("a-token-of-his-own-choice").predict(), table, ROW)


def test_a_server_that_restarts(tab, table, small, tmp_path):
    with serving(table.model, tmp_path / "first") as site:
        tab.open(site.url).fill(ROW).predict()
    tab.page.get_by_role("button", name="Encrypt and").click()
    tab.page.get_by_text("Trying again").wait_for()
    # This one has lost the keys too.
    with serving(table.model, tmp_path / "second", port=site.service.port):
        assert_shows(tab.settle(), table, ROW)
    assert tab.sent("keys") == 2
    with serving(small.model, tmp_path / "third", port=site.service.port):
        assert "now serves another model" in tab.predict().error
        x = small.samples[:1]
        tab.press("Connect again").fill({f"Column {i + 1}": v for i, v in enumerate(x[0])})
        expected = pytest.approx(
            reference(small.onnx, x)[0], abs=small.spec.outputs[0].error + 5e-4
        )
        assert tab.predict().scores() == expected


def test_cancelling(tab, table, site, monkeypatch):
    gate = Gate(monkeypatch)
    tab.open(site.url).fill(ROW).page.get_by_role("button", name="Encrypt and").click()
    wait_until(lambda: gate.users)
    with tab.page.expect_request(lambda request: request.method == "DELETE"):
        assert tab.press("Cancel").error == "Cancelled."
    gate.open()
    assert_shows(tab.predict(), table, ROW)


def test_a_thousand_rows_give_the_python_clients_results(tab, table, site):
    frame = table.rows(1000)
    with site.remote() as remote:
        expected = remote.predict(frame)
    ids = [f"{number:05}" for number in range(1000)]
    tab.open(site.url).upload(frame.assign(id=ids).to_csv(index=False).encode())
    header, *rows = tab.table()
    assert header[:3] == ["row", "id", "label"]
    assert [re.sub(r".*\[|]", "", name) for name in header[3:]] == list(table.estimator.classes_)
    assert [row[:2] for row in rows] == [[str(n + 2), own] for n, own in enumerate(ids)]
    found = np.array([row[3:] for row in rows], float)
    assert np.abs(found - expected).max() <= 2 * table.model.spec.outputs[0].tolerance
    table.assert_right(found, frame)
    assert [row[2] for row in rows] == list(table.estimator.classes_[found.argmax(axis=1)])
    assert tab.table("Download for a spreadsheet")[1][1] == '="00000"'


def test_files_as_spreadsheets_save_them(tab, table, site):
    frame = table.rows(6)
    frame.loc[0, "city"] = "São Paulo"
    european = frame.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    shuffled = frame[frame.columns[::-1]].rename(columns=str.upper)
    tab.open(site.url)
    for text in [
        f"\ufeffPatients, 2024\n\n{shuffled.to_csv(index=False, na_rep='N/A')}\n,,,\n",
        frame.to_csv(sep="\t", quoting=1),
        f"sep=;\r\n{european}",
    ]:
        table.assert_right([row[2:] for row in tab.upload(text.encode()).table()[1:]], frame)
    saved = tab.table("Download for a spreadsheet", ";")[1:]
    table.assert_right([[x.replace(",", ".") for x in row[2:]] for row in saved], frame)

    assert "not text in UTF-8" in tab.upload(european.encode("cp1252")).error
    tab.page.get_by_text("How the file is written", exact=True).click()
    tab.page.get_by_label("Encoding").select_option("windows-1252")
    table.assert_right([row[2:] for row in tab.predict().table()[1:]], frame)


def test_a_malformed_file_and_bad_rows(tab, table, site):
    good = "52,Lima,,-0.004,plus,3"
    tab.open(site.url)
    for content, words in [
        (b"", "The file is empty"),
        (png(np.zeros((8, 8), np.uint8)), "not text in UTF-8"),
        (f"{HEADER}\n".encode(), "a header and no samples"),
        (f"{HEADER}\n{good}".replace("dose", "mg").encode(), "lacks the columns 'dose'"),
        (f"{HEADER},Age\n{good},1".encode(), "Columns 1 and 7 of the header could both be 'age'"),
        (f'{HEADER}\n{good}\n52,"Lima,,0,plus,3\n{good}'.encode(), "Row 3 has a quote"),
    ]:
        assert words in tab.upload(content).error
    assert tab.sent("jobs") == 0

    bad = {
        "52,Lima,,0,plus": "column 'visits' is absent",
        "52,Lima,21,000,0,plus,3": "column 7 is beyond",
        "9000,Lima,,0,plus,3": "column 'age' is outside the range",
        "52,#REF!,,0,plus,3": "column 'city' is a spreadsheet's error",
        "52,Lima,,5%,plus,3": "column 'dose' is a percentage",
        "52,Lima,,(0.1),plus,3": "column 'dose' may be a negative number",
        "52,Lima,,0,gold,3": "column 'plan' is a category that the model was not fitted on",
        "Total,,,,,": "column 'age' marks a row of totals",
    }
    _, first, *rows = tab.upload("\n".join([HEADER, good, *bad]).encode()).table()
    assert tab.text("#summary") == f"1 of {1 + len(bad)} rows scored."
    table.assert_right([first[2:5]], frame_of(table, ROW))
    for number, (row, words) in enumerate(zip(rows, bad.values(), strict=True), 3):
        assert row[1:5] == [""] * 4
        assert row[5].startswith(f"Row {number}, {words}")
        assert row[5] in tab.text("#faults")

    doubtful = f"{HEADER}\n52,Lima,21.000,0,plus,3".replace(",", ";").encode()
    assert "is ambiguous" in tab.upload(doubtful).text("#faults")
    tab.page.get_by_text("How the file is written", exact=True).click()
    tab.page.get_by_label("Decimal mark").select_option(",")
    expected = frame_of(table, ROW | {"income": 21000, "dose": 0})
    table.assert_right([tab.predict().table()[1][2:]], expected)


def test_names_and_labels_stay_text(tab, tmp_path):
    names = {"age": "<img src=x onerror=alert(1)>", "city": "__proto__", "dose": "d" * 300}
    classes = "<script>alert(1)</script>", '=HYPERLINK("x")', "</td><b>bold"
    table = People(names, classes, batch=4)
    with serving(table.model, tmp_path) as site:
        tab.open(site.url).fill({names.get(name, name): value for name, value in ROW.items()})
        assert_shows(tab.predict(), table, ROW)
        assert tab.page.locator("#result tbody th").all_text_contents() == sorted(classes)
        assert tab.fits()
        assert f"'{names['age']}'" in tab.fill({names["age"]: 9000}).predict().error

        frame = table.rows(40)
        notes = ["=1+1", "@SUM(A1)", "-2+3", "a;=b", "<i>x</i>"] * 8
        header, *rows = tab.upload(frame.assign(**{"+note": notes}).to_csv().encode()).table()
        assert tab.page.locator("main :is(img, script, b, i)").count() == 0
    assert header[1] == "'+note"
    assert [row[1] for row in rows[:5]] == ["'=1+1", "'@SUM(A1)", "'-2+3", "a;'=b", "<i>x</i>"]
    assert {row[2] for row in rows} == {classes[0], f"'{classes[1]}", classes[2]}
    table.assert_right([row[3:] for row in rows], frame)


def test_the_policy_stops_code_from_elsewhere(tab, site):
    inject = "document.head.append(Object.assign(document.createElement('script'), {text: 'x=1'}))"
    tab.open(site.url).page.evaluate(inject)
    assert tab.page.evaluate("'x' in window") is False
    # The header and the page each state the policy.
    assert ["Content Security Policy" in complaint for complaint in tab.complaints] == [True] * 2
    tab.complaints.clear()
    assert "You trust this page's host with its code" in tab.text("footer")
    tab.page.goto(f"{site.url}/docs")
    assert "POST /v1/jobs" in tab.text("body")


def test_text(tab, tmp_path):
    options = {"tokenizer": texts.tokenizer(), "max_length": texts.LENGTH}
    model = tenfold.compile(texts.network(), texts.SENTENCES, **options)
    error, given = model.spec.outputs[0].error, ["Not a CAFÉ, film", "dull"]
    with serving(model, tmp_path) as site:
        tab.open(site.url).fill({"text": given[0]}).predict()
        assert tab.scores() == pytest.approx(texts.expected(given)[0], abs=error + 5e-4)
        assert "is too long: it has 12 tokens" in tab.fill({"text": "a " * 10}).predict().error
        rows = tab.upload(f'text\n"{given[0]}"\n{given[1]}\n{"a " * 10}'.encode()).table()[1:]
    found = np.array([row[1:3] for row in rows[:2]], float)
    np.testing.assert_allclose(found, texts.expected(given), rtol=0, atol=error)
    assert rows[2][3].startswith("Row 4 is too long")


@pytest.mark.parametrize("shape", [(3, 8, 10), (8, 10, 3)])
def test_a_colour_image_and_numbers(tab, shape, tmp_path):
    net = Net()
    flat = net.op("Flatten", net.input("batch", *shape))
    onnx = net.model(net.op("MatMul", flat, net.weights(240, 3, scale=0.1)))
    random = np.random.default_rng(0)
    model = tenfold.compile(onnx, random.integers(0, 256, (64, *shape)) / 255)
    pixels = random.integers(0, 256, (8, 10, 3), np.uint8)
    x = (pixels.transpose(2, 0, 1) if shape[0] == 3 else pixels)[None] / 255
    expected = pytest.approx(reference(onnx, x)[0], abs=model.spec.outputs[0].error + 5e-4)
    with serving(model, tmp_path) as site:
        assert tab.open(site.url).upload(png(pixels), "Image").scores() == expected
        assert "damaged, or not an image" in tab.upload(png(pixels)[:30], "Image").error
        tab.page.get_by_role("radio", name="Numbers").check()
        name = model.spec.arguments[0].name
        assert "does not have the shape" in tab.fill({name: [1, 2]}).predict().error
        assert tab.fill({name: x[0].tolist()}).predict().scores() == expected


@pytest.fixture(scope="module")
def demo():
    command = [sys.executable, "-m", "tenfold", "demo", "--web"]
    # `echo` stands for the browser that the demo opens.
    own = {"env": os.environ | {"BROWSER": "echo"}, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **own) as process:
        try:
            yield next(line.strip() for line in process.stdout if line.startswith("http://"))
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_demo_classifies_a_drawn_digit(tab, demo):
    assert tab.open(demo).predict().error == "Draw a digit first."
    tab.draw((0.25, 0.2), (0.75, 0.2), (0.45, 0.85)).predict()
    assert tab.text("#answer") == "7"
    drawn, scores = tab.pixels(), [tab.scores()]

    tab.press("Clear").page.locator(".pad").focus()
    for key in ["ArrowUp"] * 6 + ["Space"] + ["ArrowDown"] * 12 + ["Enter"]:
        tab.page.keyboard.press(key)
    assert tab.settle().text("#answer") == "1"

    with np.load(DATA / "digits.npz") as data:
        image = data["images"][0].reshape(28, 28)
    scores.append(tab.upload(png(image), "Image").scores())
    with RemoteClient(demo) as remote:
        expected = remote.predict(as_input(np.stack([drawn, image.ravel()])))
    assert np.abs(scores - expected).max() <= 2 * remote.spec.outputs[0].tolerance + 5e-4


def test_the_manuals_samples_print_what_they_say(demo):
    found = [sample for sample in samples(*PAGES) if sample.language == "js"]
    assert found
    for sample in found:
        sample.assert_printed(printed(sample.code.replace("http://127.0.0.1:8000", demo[:-1])))


def test_hosted_apart_it_needs_its_origin_allowed(tab, table, tmp_path):
    class Files(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *_):
            pass

    handler = functools.partial(Files, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as host:
        threading.Thread(target=host.serve_forever, args=(0.01,), daemon=True).start()
        origin = f"http://127.0.0.1:{host.server_port}"
        with Service(table.model, port=0, page=False) as service:
            for _ in range(2):
                ok("page", tmp_path, "--server", service.url)
            tab.page.goto(origin)
            tab.page.get_by_text(f"with --allow-origin {origin}").wait_for()
            tab.press("Cancel")
        assert all("blocked by CORS policy" in complaint for complaint in tab.complaints)
        tab.complaints.clear()
        tokens = tmp_path / "tokens.txt"
        tokens.write_text("ann a-token-of-her-own-choice\n")
        with Service(
            table.model, port=service.port, tokens=tokens, allow_origins=[origin]
        ) as again:
            tab.press("Connect again").sign_in("a-token-of-her-own-choice").fill(ROW).predict()
            assert_shows(tab, table, ROW)
            again.stop(0)
        host.shutdown()
