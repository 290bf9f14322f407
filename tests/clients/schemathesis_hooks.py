"""Teaches Schemathesis to send JSON Lines, and steers it past the 404s that made-up names would get."""

import json
import os
import uuid
from collections import Counter

import requests
import schemathesis
from schemathesis.core.parameters import ParameterLocation

from support import eventually

NAMES = {"queue": "moderation", "provider": "main", "plan": "sale", "rule": "slow"}
SHAPES = {"payload": {"text": "hello"}, "result": {"action": "allow"}}
calls = Counter()


@schemathesis.serializer("application/x-ndjson")
def json_line(_context, value):
    return f"{json.dumps(value)}\n".encode()


def call(method, path, **options):
    headers = {"Authorization": f"Bearer {os.environ['BACKSTOP_TOKEN']}"}
    response = requests.request(
        method, os.environ["BACKSTOP_URL"] + path, headers=headers, timeout=30, **options
    )
    response.raise_for_status()
    return response.json()


def dead_letter():
    job = str(uuid.uuid4())
    line = {
        "v": 1,
        "id": job,
        "job": job,
        "key": job,
        "queue": "moderation",
        "kind": "moderate",
        "version": 1,
    }
    line |= {"state": "dead", "cause": "exhausted", "reason": "HTTP 500", "since": "2025-01-01T00:00:00Z"}
    line |= {"priority": "normal", "worker_version": "1", "attempts": [], "payload": {"text": "dead"}}
    report = call("POST", "/v1/dead/import", data=json.dumps(line))
    assert report["imported"] == 1, report
    return job


def review_item():
    # An earlier call may have paused the queue.
    if call("GET", "/v1/queues/moderation/switches")["paused"]:
        call("POST", "/v1/queues/moderation/resume")
    appeal = {"payload": {"text": "in review"}, "appeal": "a mistake"}
    job = call("POST", "/v1/queues/moderation/jobs", json=appeal)["job"]
    eventually(lambda: call("GET", f"/v1/jobs/{job}")["state"] == "review", seconds=20)
    return job


def schedule():
    wanted = {"name": str(uuid.uuid4()), "cron": "@yearly", "queue": "moderation", "payload": {"text": "due"}}
    return call("POST", "/v1/schedules", json=wanted)["name"]


def use_real_names(path, given):
    given.update({name: NAMES[name] for name in NAMES if name in given})
    if "schedule" in given:
        given["schedule"] = schedule()
    for name in {"job", "key"} & set(given):
        given[name] = dead_letter() if "/dead/" in path else review_item()
        given.pop("tenant", None)


@schemathesis.hook
def before_call(_context, case, _options):
    """Of an operation's calls with well-formed names, two in three get names that exist."""
    if case.path == "/v1/moderations":
        # Earlier calls may have forced the breaker open, and then 503 would be the right answer.
        call("POST", "/v1/settings/rollback", json={"version": 0})
    if str((case.query or {}).get("wait_s")) in map(str, range(61)):
        # A long poll would wait all its time for a job that is in review, delayed or paused.
        case.query["wait_s"] = 0
    calls[case.operation.label] += 1
    if case.meta.phase.name == "stateful" or calls[case.operation.label] % 3 == 0:
        return
    sound = {place for place, part in case.meta.components.items() if part.mode.is_positive}
    if ParameterLocation.PATH in sound:
        use_real_names(case.path, case.path_parameters)
    if ParameterLocation.QUERY in sound and case.query:
        use_real_names(case.path, case.query)
    if ParameterLocation.BODY in sound and isinstance(case.body, dict):
        case.body.update({name: SHAPES[name] for name in SHAPES if name in case.body})
