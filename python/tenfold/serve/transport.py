"""HTTP to a server that is not trusted: bounded replies, no redirects, and back-off."""

from __future__ import annotations

import functools
import json
import logging
import os
import random
import re
import ssl
import time
import urllib.request
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import httpx

from .._storage.stored import Path, as_path
from .._util.memory import readable
from ..errors import FormatError, SecurityError, UnsupportedError
from .protocol import BINARY, LEAST_RATE, MAX_WAIT_SECONDS, is_loopback
from .refusals import CODES, ServiceError

_JSON_BYTES = 1 << 16
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 10.0
_TRANSIENT = {408, 429, 502, 503, 504}
_parsed = functools.lru_cache(64)(httpx.URL)


class TransientError(ServiceError):
    """A failure that a later attempt may not meet."""


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes

    def fields(self) -> dict[str, Any]:
        """Its JSON object, or an empty one."""
        try:
            value = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}


def _printable(text: object) -> str:
    """A server's words must not steer a terminal, or forge a line of a log."""
    return "".join(letter if letter.isprintable() else "?" for letter in str(text)[:500])


def _checked_url(url: str) -> httpx.URL:
    try:
        parsed = httpx.URL(url)
        valid = parsed.scheme in ("http", "https") and bool(parsed.host)
        valid = valid and not (parsed.userinfo or parsed.query or parsed.fragment)
    except (httpx.InvalidURL, TypeError, ValueError):
        valid = False
    # It is not quoted, since it may hold a password.
    if not valid or not 0 <= (parsed.port or 0) < 1 << 16:
        raise FormatError(
            "the server's URL is not valid. Give one such as http://127.0.0.1:8000, with no "
            "password or query."
        )
    return parsed


def _verifier(ca: Path | None, url: httpx.URL) -> ssl.SSLContext | bool:
    if ca is None:
        # Loading the public authorities takes 20 ms. This context trusts nobody, and goes unused.
        return url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if url.scheme != "https":
        raise SecurityError("a CA was given, and the URL does not use TLS. Give an https:// URL.")
    try:
        return ssl.create_default_context(cafile=as_path(ca))
    except OSError as error:
        cause = "it holds no certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise FormatError(f"cannot use the CA {ca}: {cause}. Give a PEM certificate.") from None


def _proxy(url: httpx.URL) -> str | None:
    """Only the one for this URL. httpx would set up every variable's, and fail on any of them."""
    names = url.netloc.decode(), url.host, f"{url.scheme}://{url.host}", "*"
    if is_loopback(url.host) or any(map(urllib.request.proxy_bypass, names)):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def _connections(url: httpx.URL, ca: Path | None) -> httpx.HTTPTransport:
    verifier = _verifier(ca, url)
    # The proxy's URL is not quoted, since it may hold a password.
    setting = f"the proxy in {url.scheme.upper()}_PROXY or ALL_PROXY"
    otherwise = f"or add {url.host} to NO_PROXY."
    try:
        return httpx.HTTPTransport(verify=verifier, proxy=_proxy(url))
    except ImportError:
        message = f"{setting} speaks SOCKS. Run pip install 'httpx[socks]', {otherwise}"
        raise UnsupportedError(message) from None
    except (httpx.InvalidURL, ValueError):
        message = f"{setting} is not an http, https or socks5 URL. Correct it, {otherwise}"
        raise FormatError(message) from None


class _NoCookies(httpx.Cookies):
    """None is ever sent, and looking for them is a sixth of the time of a call."""

    def extract_cookies(self, response: httpx.Response) -> None:
        pass


class _Http(httpx.Client):
    cookies: Any = _NoCookies()


class Transport:
    def __init__(self, url: str, token: str | None, ca: Path | None, timeout: float) -> None:
        parsed = _checked_url(url)
        self.url, self._timeout, local = str(parsed).rstrip("/"), timeout, is_loopback(parsed.host)
        self._headers = headers = {"Accept-Encoding": "identity", "User-Agent": "tenfold"}
        if token is not None:
            if not isinstance(token, str) or not re.fullmatch(r"[!-~]{1,4096}", token.strip()):
                raise FormatError(
                    "the token is empty, or has spaces or other signs. Copy it again."
                )
            if not (parsed.scheme == "https" or local or os.getenv("TENFOLD_ALLOW_HTTP") == "1"):
                raise SecurityError(
                    f"the token would travel to {parsed.host} unencrypted. Use https://, or on a "
                    "network that you trust set TENFOLD_ALLOW_HTTP=1."
                )
            headers["Authorization"] = f"Bearer {token.strip()}"
        self._http = _Http(
            transport=_connections(parsed, ca), timeout=timeout, follow_redirects=False
        )

    def call(
        self, method: str, path: str, content: bytes | Iterable[bytes] | None = None, limit: int = 0
    ) -> Answer:
        """One attempt. A status of 200 may bring `limit` bytes, and any other a little JSON."""
        if self._http.is_closed:
            raise ServiceError("this RemoteClient is closed. Make a new one.")
        headers = self._headers if content is None else self._headers | {"Content-Type": BINARY}
        # Built here, it skips httpx's merging of URLs and cookies, a fifth of the time of a call.
        request = httpx.Request(method, _parsed(self.url + path), headers=headers, content=content)
        try:
            with closing(self._http.send(request, stream=True)) as response:
                if not response.is_success:
                    raise self._refusal(response)
                most = max(limit if response.status_code == 200 else 0, _JSON_BYTES)
                if (body := self._read(response, most)) is None:
                    raise ServiceError(
                        f"{self.url} sent over the {most} bytes that its answer can take. Check "
                        "that it is a Tenfold server."
                    )
                return Answer(response.status_code, body)
        except httpx.RequestError as error:
            raise self._failure(error) from None

    def _read(self, response: httpx.Response, limit: int) -> bytes | None:
        """Raw, so that nothing is inflated. None if it is over the limit."""
        body, began = bytearray(), time.monotonic()
        for chunk in response.iter_raw():
            body += chunk
            if len(body) > limit:
                return None
            if time.monotonic() - began > self._timeout + len(body) / LEAST_RATE:
                raise httpx.ReadTimeout("its answer came too slowly")
        return bytes(body)

    def _refusal(self, response: httpx.Response) -> ServiceError:
        status = response.status_code
        fields = Answer(status, self._read(response, _JSON_BYTES) or b"").fields()
        code = str(fields.get("error"))
        if 300 <= status < 400:
            code, cause = "", "a redirect, which is never followed. Give the server's final URL."
        elif code in CODES:
            cause = _printable(fields.get("message"))
        else:
            code, cause = "", _foreign_cause(response)
        pause = re.fullmatch(r"[0-9]{1,9}", response.headers.get("retry-after", ""))
        kind = TransientError if status in _TRANSIENT else ServiceError
        retry_after = min(int(pause[0]), MAX_WAIT_SECONDS) if pause else 0
        return kind(f"{self.url} answered {status}: {cause}", status, code, retry_after)

    def _failure(self, error: httpx.RequestError) -> Exception:
        cause: BaseException | None = error
        while cause and not isinstance(cause, ssl.SSLError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, ssl.SSLCertVerificationError):
            reason = _printable(cause.verify_message).rstrip(".")
            return SecurityError(
                f"the certificate of {self.url} is not trusted: {reason}. Use the name that it "
                "was issued for, and give its authority as ca=."
            )
        if getattr(cause, "reason", None) in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
            return ServiceError(f"{self.url} does not speak TLS. Check the URL's scheme and port.")
        reason = _printable(error).rstrip(".") or type(error).__name__
        return TransientError(
            f"no answer from {self.url}: {reason}. Check that the server runs, and the URL's "
            "scheme and port."
        )

    def close(self) -> None:
        self._http.close()


def _foreign_cause(response: httpx.Response) -> str:
    """For a refusal that is not in Tenfold's words."""
    if response.status_code == 413:
        size = readable(int(response.request.headers.get("content-length", 0)))
        return (
            f"a proxy before the server limits the size of bodies, and refused one of {size}. Its "
            "operator must raise the limit. In nginx it is client_max_body_size, by default 1 MB."
        )
    if response.status_code in (502, 504):
        return "a proxy got no answer from the server behind it. Check that the server runs."
    return "not an answer of Tenfold's. Check the URL, and any proxy."


class Backoff:
    """Allows `retries` failures in a row, and pauses longer after each."""

    def __init__(self, retries: int) -> None:
        self._retries, self._failures = retries, 0

    def succeeded(self) -> None:
        self._failures = 0

    def failed(self, error: ServiceError) -> None:
        if self._failures >= self._retries:
            tried = f" Gave up after {self._failures + 1} attempts." if self._failures else ""
            raise ServiceError(
                f"{error}{tried}", error.status, error.code, error.retry_after
            ) from None
        longest = min(_FIRST_PAUSE * 2 ** min(self._failures, 16), _LONGEST_PAUSE)
        # At random, so that clients who failed together do not return together.
        pause = error.retry_after + random.uniform(longest / 2, longest)
        self._failures += 1
        logging.getLogger(__name__).info("Trying again in %.1f s: %s", pause, error)
        time.sleep(pause)
