"""Runs the package of js/ in Node, and drives the page in Chromium."""

import contextlib
import csv
import io
import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import tenfold
from estimators import people
from paths import ROOT

PACKAGE = ROOT / "js"
_PRELUDE = """
import fs from "node:fs";
import { Client, connect } from "tenfold";
const given = JSON.parse(fs.readFileSync(0, "utf8"));
const failure = (promise) =>
  promise.then(() => null, (error) => ({ ...error, message: error.message }));
"""


def printed(script, stdin=""):
    """The output of a module that can import "tenfold"."""
    command = ["node", "--input-type=module", "--eval", script]
    done = subprocess.run(
        command, input=stdin, cwd=PACKAGE, capture_output=True, encoding="utf-8", timeout=120
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def node(body, **given):
    """What an async function's body returns. It has `given`, and `failure(promise)`."""
    script = f"{_PRELUDE}console.log(JSON.stringify(await (async () => {{{body}}})() ?? null));"
    stdin = json.dumps(given, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))
    return json.loads(printed(script, stdin))


def assert_failed(failure, kind, words):
    assert failure is not None
    assert (failure["kind"], words in failure["message"]) == (kind, True), failure


def records(frame):
    """With null for a gap."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


class People:
    """A classifier of a table with gaps and text. `names` renames its columns."""

    def __init__(self, names=None, classes=("low", "mid", "high"), batch=256):
        self.names = names or {}
        frame, score = people(400, 0, gaps=True)
        named = lambda *columns: [self.names.get(x, x) for x in columns]  # noqa: E731
        filled = make_pipeline(SimpleImputer(), StandardScaler())
        cities = OneHotEncoder(handle_unknown="ignore")
        columns = ColumnTransformer(
            [
                ("gaps", filled, named("income", "visits")),
                ("whole", StandardScaler(), named("age", "dose")),
                ("city", cities, named("city")),
                ("plan", OneHotEncoder(), named("plan")),
            ]
        )
        frame, y = frame.rename(columns=self.names), np.digitize(score, [1.5, 3])
        self.estimator = make_pipeline(columns, LogisticRegression())
        self.estimator.fit(frame, np.array(classes)[y])
        self.model = tenfold.compile(self.estimator, frame, batch=batch)
        self.error = self.model.spec.outputs[0].error

    def rows(self, count):
        """Unseen ones that the model takes."""
        frame = people(2 * count, 1, gaps=True)[0].rename(columns=self.names)
        return frame.drop(index=list(self.model.refusals(frame)))[:count].reset_index(drop=True)

    def assert_right(self, found, frame):
        expected = self.estimator.predict_proba(frame)
        np.testing.assert_allclose(np.array(found, float), expected, rtol=0, atol=self.error)


@contextlib.contextmanager
def chromium():
    api = pytest.importorskip("playwright.sync_api")
    # The shell is Chromium without its windows, and takes far less time to open a tab.
    usual = shutil.which("chromium-headless-shell") or "chromium"
    if not (path := shutil.which(os.environ.get("TENFOLD_CHROMIUM", usual))):
        pytest.skip("Chromium is not installed: install it, or name it in TENFOLD_CHROMIUM")
    with api.sync_playwright() as playwright:
        # Emulating a graphics card would take more time than the tests themselves.
        args = ["--disable-gpu", "--disable-software-rasterizer"]
        yield playwright.chromium.launch(executable_path=path, args=args)


class Tab:
    """The page as a user works it. It notes each request, and each complaint of the browser's."""

    def __init__(self, context):
        self.page, self.requests, self.complaints = context.new_page(), [], []
        self.page.set_default_timeout(60_000)
        context.on("request", lambda request: self.requests.append((request.method, request.url)))
        self.page.on("pageerror", lambda error: self.complaints.append(str(error)))
        self.page.on("dialog", lambda dialog: (self.complaints.append("dialog"), dialog.dismiss()))
        self.page.on("console", self._logged)

    def _logged(self, message):
        # The browser logs every refusal of the server's, and the protocol has those.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.complaints.append(message.text)

    def open(self, url):
        self.page.goto(url)
        return self.settle()

    def settle(self):
        self.page.locator("#work").wait_for(state="hidden")
        return self

    def sent(self, route):
        return sum(method == "POST" and f"/v1/{route}" in url for method, url in self.requests)

    def press(self, name):
        self.page.get_by_role("button", name=name).click()
        return self.settle()

    def sign_in(self, token):
        self.page.get_by_label("Token").fill(token)
        return self.press("Connect")

    def fill(self, row):
        for name, value in row.items():
            control = self.page.get_by_label(name, exact=True)
            text = "" if value is None else str(value)
            if control.evaluate("x => x.tagName") == "SELECT":
                control.select_option(label=text or "(empty)")
            else:
                control.fill(text)
        return self

    def predict(self):
        return self.press("Encrypt and")

    def upload(self, content, mode="CSV file"):
        if self.page.locator("#modes").is_visible():
            self.page.get_by_role("radio", name=mode).check()
        file = {"name": "file", "mimeType": "application/octet-stream", "buffer": content}
        self.page.locator("input[type=file]:visible").set_input_files(file)
        return self.predict()

    def text(self, selector):
        assert self.page.locator(selector).is_visible(), self.page.inner_text("main")
        return self.page.locator(selector).text_content()

    @property
    def error(self):
        assert not self.page.locator("#result").is_visible()
        return self.text("#error")

    def scores(self):
        self.text("#result")
        return [float(x) for x in self.page.locator("#result td.number").all_text_contents()]

    def download(self, name):
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name=name).click()
        return download.value.path().read_bytes()

    def table(self, name="Download CSV", delimiter=","):
        self.text("#result")
        text = io.StringIO(self.download(name).decode("utf-8-sig"), newline="")
        return list(csv.reader(text, delimiter=delimiter))

    def draw(self, *points):
        """One stroke, through points that are fractions of the pad."""
        self.page.locator(".pad").scroll_into_view_if_needed()
        box, mouse = self.page.locator(".pad").bounding_box(), self.page.mouse
        for index, (x, y) in enumerate(points):
            mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=2)
            if not index:
                mouse.down()
        mouse.up()
        return self

    def pixels(self):
        """The levels of the picture that shows what the model is given."""
        read = "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"
        return np.array(self.page.locator(".preview:visible").evaluate(read)[::4])

    def fits(self):
        return self.page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")
