import shutil

import pytest

from browsers import PACKAGE, People, Tab, chromium
from serving import serving
from tenfold.serve import page


@pytest.fixture(scope="session", autouse=True)
def _built():
    if not (shutil.which("node") and (PACKAGE / "dist").is_dir() and page.is_installed()):
        pytest.skip("the client for browsers is not built: `make test-browser` builds and tests it")


@pytest.fixture(scope="session")
def table():
    return People()


@pytest.fixture(scope="module")
def site(table, tmp_path_factory):
    with serving(table.model, tmp_path_factory.mktemp("site")) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def tab(browser):
    """At a phone's width."""
    with browser.new_context(viewport={"width": 320, "height": 640}) as context:
        own = Tab(context)
        yield own
        assert own.fits()
        assert own.complaints == []
        assert all(url.startswith(("http://127.0.0.1:", "blob:")) for _, url in own.requests)
