"""Claude and Gemini on Google's Vertex AI."""

import asyncio
import json
import threading
from typing import Any
from urllib.parse import quote

import google.auth
from google.auth.exceptions import GoogleAuthError
from google.auth.transport.requests import Request

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import get_str
from fairtrial.gateway.routes import Incoming, Outgoing
from fairtrial.records.arm import Provider

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
_SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."


class Vertex:
    """The Vertex endpoint, reached with a bearer token or else Google's default credentials."""

    def __init__(self, provider: Provider, token: str | None) -> None:
        self.provider = provider
        self._token = token
        self._lock = threading.Lock()
        project = provider.project
        self._credentials: Any = None
        try:
            if not token:
                self._credentials, default_project = google.auth.default(_SCOPES)
                project = project or default_project
        except GoogleAuthError:
            raise FairtrialError("no Google credentials were found for Vertex", _SIGN_IN) from None
        if not project:
            raise FairtrialError("Vertex needs a project", "Add `project:` to the provider.")
        region = provider.region or "global"
        host = _HOSTS.get(region, f"{region}-aiplatform.googleapis.com")
        origin = (provider.base_url or f"https://{host}").removesuffix("/v1")
        self._base = f"{origin}/v1/projects/{quote(project, safe='')}/locations/{region}/publishers"

    async def prepare(self, request: Incoming) -> Outgoing:
        route = request.route
        body = dict(request.body)
        requested = route.model or get_str(body, "model")
        model = self.provider.models.get(requested, requested)
        if route.model:
            publisher = "google"
            action = route.path.rpartition(":")[2]
            if request.query:
                action += f"?{request.query}"
        else:
            publisher = "anthropic"
            action = "streamRawPredict" if body.get("stream") else "rawPredict"
            body["anthropic_version"] = "vertex-2023-10-16"
            if route.billed:
                body.pop("model", None)
            else:
                body["model"] = model
                model = "count-tokens"
        token = self._token or await asyncio.to_thread(self._fresh_token)
        # Any other header of the agent's could choose the project that is billed.
        prefixes = ("anthropic-", "content-", "accept")
        headers = {key: text for key, text in request.headers.items() if key.startswith(prefixes)}
        headers["authorization"] = f"Bearer {token}"
        url = f"{self._base}/{publisher}/models/{quote(model, safe='@')}:{action}"
        return Outgoing(url, headers, json.dumps(body).encode(), (token,))

    def _fresh_token(self) -> str:
        with self._lock:
            try:
                if not self._credentials.valid:
                    self._credentials.refresh(Request())
            except GoogleAuthError as error:
                cause = f"Google credentials cannot be renewed: {error}"
                raise FairtrialError(cause, _SIGN_IN) from None
            return str(self._credentials.token)
