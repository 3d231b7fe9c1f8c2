"""A code host's REST API: pages, rate limits, and answers that are asked for only once."""

import http.client
import json
import re
import threading
import time
import urllib.error
import urllib.request
from email.message import Message
from typing import Any
from urllib.parse import urlsplit

from fairtrial.features.mine.tickets.base import Unavailable
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import Json, get_dicts, parse_json
from fairtrial.records.base import digest
from fairtrial.units import MIB

LONGEST_WAIT, MOST_PAGES, TRIES = 65, 10, 4


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """They are followed by hand, so that the token stays on its host."""


class Client:
    def __init__(self, base: str, token: str | None, cache: Cache) -> None:
        self.base, self._cache, self._lock = base, cache, threading.Lock()
        self._headers = {"accept": "application/json", "user-agent": "fairtrial"}
        self._headers |= {"authorization": f"Bearer {token}"} if token else {}
        self._problem: str | None = None
        self._is_known = False

    def get(self, path: str) -> list[Json]:
        """Every object of every page. What does not exist is empty."""
        url = f"{self.base}/{path}"
        return get_dicts(
            json.loads(self._cache.remember("tickets", digest(url), lambda: self._fetch(url)))
        )

    def _fetch(self, url: str) -> bytes:
        # One at a time, as the hosts ask; and one failure is enough to wait for.
        with self._lock:
            try:
                if self._problem:
                    raise Unavailable(self._problem)
                if not (found := self._pages(f"{url}?per_page=100")) and not self._is_known:
                    self._is_known = bool(self._pages(self.base))
                    if not self._is_known:
                        raise Unavailable(
                            f"{self.base} is not found; a private project needs a token"
                        )
                return json.dumps(found).encode()
            except Unavailable as problem:
                self._problem = str(problem)
                raise

    def _pages(self, url: str) -> list[Json]:
        found = []
        for _ in range(MOST_PAGES):
            body, headers = self._request(url)
            found += get_dicts(body if isinstance(body, list) else [body])
            if not (following := re.search(r'<([^>]+)>;\s*rel="next"', headers.get("link", ""))):
                break
            url = following[1]
        return found

    def _request(self, url: str) -> tuple[object, Message]:
        host = urlsplit(self.base).netloc
        for _ in range(TRIES):
            if urlsplit(url)[:2] != urlsplit(self.base)[:2]:
                raise Unavailable(f"{host} points to another host")
            try:
                request = urllib.request.Request(url, headers=self._headers)
                with urllib.request.build_opener(_NoRedirects).open(
                    request, timeout=15
                ) as response:
                    return parse_json(response.read(16 * MIB)), response.headers
            except urllib.error.HTTPError as error:
                if error.code in (404, 410, 422):
                    return None, error.headers
                if error.code in (301, 302, 307):
                    url = error.headers.get("location", "")
                elif (wait := _wait(error)) is None:
                    raise Unavailable(
                        f"{host} answered HTTP {error.code}; check the token"
                    ) from None
                elif wait > LONGEST_WAIT:
                    raise Unavailable(
                        f"the rate limit of {host} is used up for {wait / 60:.0f} min; a "
                        "token raises it"
                    ) from None
                else:
                    time.sleep(wait)
            except (OSError, http.client.HTTPException, ValueError):
                raise Unavailable(f"{host} cannot be reached") from None
        raise Unavailable(f"{host} keeps failing")


def _wait(error: urllib.error.HTTPError) -> float | None:
    headers = error.headers
    if (after := headers.get("retry-after", "")).isdigit():
        return int(after)
    for prefix in ("x-ratelimit", "ratelimit"):
        if (
            headers.get(f"{prefix}-remaining") == "0"
            and (reset := headers.get(f"{prefix}-reset", "")).isdigit()
        ):
            return max(0, int(reset) - time.time()) + 1
    return 60 if error.code == 429 else 1 if error.code >= 500 else None
