"""What the service has for browsers, with a page of two files. tests/browser has the real one."""

import re

import httpx
import pytest

import tenfold
from serving import assert_refused
from tenfold.serve import Service, origins, page

APP = "https://app.example"


def client(service):
    return httpx.Client(base_url=service.url, trust_env=False)


def test_the_page_is_served_under_its_policy_or_says_how_to_get_it(small, tmp_path, monkeypatch):
    monkeypatch.setattr(page, "FOLDER", tmp_path)
    with Service(small.model, port=0) as service, client(service) as http:
        absent = http.get("/")
        assert (absent.status_code, absent.text.count("\n")) == (404, 1)
        assert "make js" in absent.text

        (tmp_path / "index.html").write_text("$server")
        (tmp_path / "worker.js").write_text("")
        for path, kind in [("/", "text/html"), ("/static/worker.js", "text/javascript")]:
            headers = http.get(path).headers
            assert headers["content-type"].startswith(kind)
            assert headers["content-security-policy"].startswith("default-src 'none';")
        for path in ["/static/index.html", "/static/..%2Fpage.py"]:
            assert_refused(http.get(path), 404, "unknown_route")
        assert not re.search("<script|<link|https?://", http.get("/docs").text)
    assert page.index('https://host/"<b>') == "https://host/&quot;&lt;b&gt;"


@pytest.mark.parametrize("allowed", [[], ["HTTPS://App.example:443/"]])
def test_only_a_named_origin_may_call(small, allowed):
    service = Service(small.model, port=0, page=False, allow_origins=allowed)
    with service, client(service) as http:
        assert_refused(http.get("/"), 404, "unknown_route")
        ours, other = (http.get("/v1/info", headers={"Origin": x}) for x in (APP, f"{APP}.org"))
    assert ours.headers.get("access-control-allow-origin") == (APP if allowed else None)
    assert ours.status_code == (200 if allowed else 403)
    assert_refused(other, 403, "foreign_host")
    assert "access-control-allow-origin" not in other.headers


@pytest.mark.parametrize("origin", ["*", "null", "app.example", f"{APP}/page", "https://*.example"])
def test_what_is_no_origin_is_refused(origin):
    with pytest.raises(tenfold.FormatError, match="is not an origin"):
        origins.allowed([origin])
