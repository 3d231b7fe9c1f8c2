"""The HTTP client for a code host's API: pages, rate limits, and cached answers."""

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

from fairtrial.features.mine.tickets import TrackerUnavailable
from fairtrial.files.cache import Cache
from fairtrial.files.json_access import Json, get_dict, get_dicts, parse_json
from fairtrial.records.base import digest
from fairtrial.units import MIB

MAX_WAIT_SECONDS = 65
MAX_PAGES = 10
MAX_TRIES = 4
_NOT_FOUND = (404, 410, 422)
_REDIRECTS = (301, 302, 307)
# GitHub's secondary limit has the status of a bad token, and may have no header of its own.
_RATE_LIMIT = re.compile(rb"rate.limit|abuse", re.I)


class _NoRedirects(HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """Follow none. The client does that itself, so that the token stays on its host."""


class CodeHostClient:
    """Asks the API that holds the project at `project_url`, one request at a time."""

    def __init__(self, project_url: str, token: str | None, cache: Cache) -> None:
        self.project_url = project_url
        self.host = urlsplit(project_url).netloc
        self.has_token = bool(token)
        self._cache = cache
        self._lock = threading.Lock()
        self._headers = {"accept": "application/json", "user-agent": "fairtrial"}
        if token:
            self._headers["authorization"] = f"Bearer {token}"
        self._problem: str | None = None
        self._project_exists = False

    def get(self, url: str, query: Json | None = None) -> list[Json] | None:
        """Return every object of every page, or None if there is no such thing.

        A GraphQL `query` is posted. Outside the project's own URL, a refusal is None too.
        """
        key = digest(url, query) if query else digest(url)
        if stored := get_dicts(parse_json(self._cache.read("tickets", key) or b"")):
            return stored
        objects = self.get_fresh(url, query)
        # What is absent or open today may be pushed or merged tomorrow.
        if objects and not any(map(_is_unsettled, objects)):
            self._cache.write("tickets", key, json.dumps(objects).encode())
        return objects

    def send(self, method: str, url: str, content: Json) -> Json:
        """Make or change something, and return it as it then is."""
        answer, _ = self._request(url, content, may_be_refused=False, method=method)
        if answer is None:
            raise TrackerUnavailable(f"{url} is not found")
        return get_dict(answer)

    def get_fresh(self, url: str, query: Json | None = None) -> list[Json] | None:
        """Return what `get` does, without the cache."""
        # After one failure, no more are waited for.
        with self._lock:
            if self._problem:
                raise TrackerUnavailable(self._problem)
            try:
                objects = self._read_pages(url if query else f"{url}?per_page=100", query)
                if objects is None and self._is_in_project(url):
                    self._require_project()
            except TrackerUnavailable as problem:
                self._problem = str(problem)
                raise
            return objects

    def _is_in_project(self, url: str) -> bool:
        return f"{url}/".startswith(f"{self.project_url}/")

    def _require_project(self) -> None:
        """Check that "not found" does not just mean that the project is hidden from us."""
        if not self._project_exists and not self._read_pages(self.project_url):
            problem = f"{self.project_url} is not found; a private project needs a token"
            raise TrackerUnavailable(problem)
        self._project_exists = True

    def _read_pages(self, url: str, query: Json | None = None) -> list[Json] | None:
        objects = []
        may_be_refused = not self._is_in_project(url)
        for _ in range(MAX_PAGES):
            body, headers = self._request(url, query, may_be_refused)
            if body is None:
                return None
            objects += get_dicts(body if isinstance(body, list) else [body])
            next_page = re.search(r'<([^>]+)>;\s*rel="next"', headers.get("link", ""))
            if not next_page:
                break
            url = next_page[1]
        return objects

    def _request(
        self, url: str, query: Json | None, may_be_refused: bool, method: str | None = None
    ) -> tuple[object, Message]:
        data = json.dumps(query).encode() if query else None
        headers = self._headers | ({"content-type": "application/json"} if query else {})
        waited = 0.0
        for _ in range(MAX_TRIES):
            if urlsplit(url)[:2] != urlsplit(self.project_url)[:2]:
                raise TrackerUnavailable(f"{self.host} points to another host")
            try:
                request = Request(url, data, headers, method=method)
                with build_opener(_NoRedirects).open(request, timeout=15) as response:
                    return parse_json(response.read(16 * MIB)), response.headers
            except HTTPError as error:
                if error.code in _REDIRECTS:
                    url = error.headers.get("location", "")
                    continue
                seconds = _retry_delay(error)
                if error.code in _NOT_FOUND or (seconds is None and may_be_refused):
                    return None, error.headers
                if seconds is None:
                    problem = f"{self.host} answered HTTP {error.code}; check the token"
                    raise TrackerUnavailable(problem) from None
                waited += seconds
                if waited > MAX_WAIT_SECONDS:
                    raise self._rate_limited(seconds) from None
                time.sleep(seconds)
            except (OSError, http.client.HTTPException, ValueError):
                raise TrackerUnavailable(f"{self.host} cannot be reached") from None
        raise TrackerUnavailable(f"{self.host} keeps failing")

    def _rate_limited(self, seconds: float) -> TrackerUnavailable:
        problem = f"the rate limit of {self.host} is used up for {max(1, seconds / 60):.0f} min"
        return TrackerUnavailable(problem if self.has_token else f"{problem}; a token raises it")


def _is_unsettled(answer: Json) -> bool:
    """Say whether an answer is a pull request that is still open, or GraphQL's list of errors."""
    is_request = "merged_at" in answer
    return "errors" in answer or (is_request and answer.get("state") in ("open", "opened"))


def _retry_delay(error: HTTPError) -> float | None:
    """Return the seconds to wait before asking again, or None if waiting will not help."""
    retry_after = error.headers.get("retry-after", "")
    if retry_after.isdigit():
        return int(retry_after)
    for prefix in ("x-ratelimit", "ratelimit"):
        reset = error.headers.get(f"{prefix}-reset", "")
        if error.headers.get(f"{prefix}-remaining") == "0" and reset.isdigit():
            return max(0, int(reset) - time.time()) + 1
    if error.code == http.client.TOO_MANY_REQUESTS or _is_secondary_limit(error):
        return 60
    is_temporary = error.code >= 500 and error.code != http.client.NOT_IMPLEMENTED
    return 1 if is_temporary else None


def _is_secondary_limit(error: HTTPError) -> bool:
    try:
        return error.code == http.client.FORBIDDEN and bool(_RATE_LIMIT.search(error.read(4096)))
    except (OSError, http.client.HTTPException):
        return False
