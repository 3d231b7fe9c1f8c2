"""A code host's REST API: pages, rate limits, and answers that are asked for only once."""

import http.client
import json
import re
import threading
import time
from email.message import Message
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from fairtrial.features.mine.tickets.base import TrackerUnavailable
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import Json, get_dicts, parse_json
from fairtrial.records.base import digest
from fairtrial.units import MIB

MAX_WAIT_SECONDS = 65
MAX_PAGES = 10
MAX_TRIES = 4
_NOT_FOUND = (404, 410, 422)
_REDIRECTS = (301, 302, 307)


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """Follow none. The client does that itself, so that the token stays on its host."""


class Client:
    """Reads one project's part of a REST API, which starts at the URL `base`."""

    def __init__(self, base: str, token: str | None, cache: Cache) -> None:
        self.base = base
        self._host = urlsplit(base).netloc
        self._cache = cache
        self._lock = threading.Lock()
        self._headers = {"accept": "application/json", "user-agent": "fairtrial"}
        if token:
            self._headers["authorization"] = f"Bearer {token}"
        self._problem: str | None = None
        self._project_exists = False

    def get(self, path: str) -> list[Json]:
        """Return every object of every page. What does not exist is empty."""
        url = f"{self.base}/{path}"
        answer = self._cache.get_or_compute("tickets", digest(url), lambda: self._fetch(url))
        return get_dicts(json.loads(answer))

    def _fetch(self, url: str) -> bytes:
        # One request at a time, as the hosts ask. After one failure, no more are waited for.
        with self._lock:
            if self._problem:
                raise TrackerUnavailable(self._problem)
            try:
                objects = self._read_pages(f"{url}?per_page=100")
                if not objects:
                    self._require_project()
            except TrackerUnavailable as problem:
                self._problem = str(problem)
                raise
            return json.dumps(objects).encode()

    def _require_project(self) -> None:
        """Check that an empty answer does not just mean that the project is hidden from us."""
        if not self._project_exists and not self._read_pages(self.base):
            raise TrackerUnavailable(f"{self.base} is not found; a private project needs a token")
        self._project_exists = True

    def _read_pages(self, url: str) -> list[Json]:
        objects = []
        for _ in range(MAX_PAGES):
            body, headers = self._request(url)
            objects += get_dicts(body if isinstance(body, list) else [body])
            next_page = re.search(r'<([^>]+)>;\s*rel="next"', headers.get("link", ""))
            if not next_page:
                break
            url = next_page[1]
        return objects

    def _request(self, url: str) -> tuple[object, Message]:
        for _ in range(MAX_TRIES):
            address = urlsplit(url)
            if address.netloc != self._host or address.scheme != urlsplit(self.base).scheme:
                raise TrackerUnavailable(f"{self._host} points to another host")
            try:
                request = Request(url, headers=self._headers)
                with build_opener(_NoRedirects).open(request, timeout=15) as response:
                    return parse_json(response.read(16 * MIB)), response.headers
            except HTTPError as error:
                if error.code in _NOT_FOUND:
                    return None, error.headers
                if error.code in _REDIRECTS:
                    url = error.headers.get("location", "")
                else:
                    self._wait_to_retry(error)
            except (OSError, http.client.HTTPException, ValueError):
                raise TrackerUnavailable(f"{self._host} cannot be reached") from None
        raise TrackerUnavailable(f"{self._host} keeps failing")

    def _wait_to_retry(self, error: HTTPError) -> None:
        seconds = _retry_delay(error)
        if seconds is None:
            raise TrackerUnavailable(f"{self._host} answered HTTP {error.code}; check the token")
        if seconds > MAX_WAIT_SECONDS:
            raise TrackerUnavailable(
                f"the rate limit of {self._host} is used up for {seconds / 60:.0f} min; "
                "a token raises it"
            )
        time.sleep(seconds)


def _retry_delay(error: HTTPError) -> float | None:
    """Return the seconds to wait before asking again, or None if waiting will not help."""
    retry_after = error.headers.get("retry-after", "")
    if retry_after.isdigit():
        return int(retry_after)
    for prefix in ("x-ratelimit", "ratelimit"):
        reset = error.headers.get(f"{prefix}-reset", "")
        if error.headers.get(f"{prefix}-remaining") == "0" and reset.isdigit():
            return max(0, int(reset) - time.time()) + 1
    if error.code == http.client.TOO_MANY_REQUESTS:
        return 60
    return 1 if error.code >= http.client.INTERNAL_SERVER_ERROR else None
