"""Who asked the API server for what, from its audit log."""

import json
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from rig.kube.client import Json

RIG_USER = "rig"
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "None", "users": [RIG_USER, "system:apiserver"]}, {"level": "Request"}],
}


class Request(NamedTuple):
    time: float  # of the wall clock
    user: str
    verb: str
    uri: str
    resource: str  # such as "nodes" or "pods/eviction"
    namespace: str
    name: str
    body: Any
    code: int


class Removal(NamedTuple):
    time: float
    user: str
    namespace: str
    pod: str
    how: str  # "evicted" or "deleted"
    grace: int | None  # as requested; None leaves the pod its own


class AuditLog:
    def __init__(self, directory: Path) -> None:
        self._path = directory / "audit.log"
        self._policy = directory / "audit-policy.json"
        self._policy.write_text(json.dumps(POLICY))
        self._start = 0

    def arguments(self) -> list[str]:
        return [f"--audit-policy-file={self._policy}", f"--audit-log-path={self._path}", "--audit-log-maxsize=10000"]

    def forget(self) -> None:
        self._start = self._path.stat().st_size

    def requests(self) -> list[Request]:
        with self._path.open("rb") as log:
            log.seek(self._start)
            events = [json.loads(line) for line in log if line.endswith(b"\n")]
        return sorted((_request(event) for event in events), key=lambda request: request.time)

    def removals(self) -> list[Removal]:
        return [removal for request in self.requests() if (removal := _removal(request))]


def _request(event: Json) -> Request:
    target = event.get("objectRef", {})
    return Request(
        time=datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp(),
        user=event["user"].get("username", ""),
        verb=event["verb"],
        uri=event["requestURI"],
        resource="/".join(target[part] for part in ("resource", "subresource") if part in target),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        body=event.get("requestObject"),
        code=event.get("responseStatus", {}).get("code", 0),
    )


def _removal(request: Request) -> Removal | None:
    if (request.verb, request.resource) == ("create", "pods/eviction"):
        how, options = "evicted", (request.body or {}).get("deleteOptions", {})
    elif (request.verb, request.resource) == ("delete", "pods"):
        how, options = "deleted", request.body or {}
    else:
        return None
    options = {name: values[0] for name, values in parse_qs(urlsplit(request.uri).query).items()} | options
    if request.code >= 300 or options.get("dryRun"):
        return None
    grace = int(options["gracePeriodSeconds"]) if "gracePeriodSeconds" in options else None
    return Removal(request.time, request.user, request.namespace, request.name, how, grace)
