"""Google's discovery document, which says what requests and replies may look like."""

import json
import re
from functools import cache
from importlib.resources import files
from urllib.parse import unquote

from tests.support.compute_standin.errors import HttpError, invalid

_TYPES = {"string": str, "boolean": bool, "integer": int, "number": int | float, "array": list, "object": dict}


_PERMISSION_TESTS = {
    "cloudresourcemanager": ("projects", "testIamPermissions"),
    "iam": ("projects", "serviceAccounts", "testIamPermissions"),
    "storage": ("buckets", "testIamPermissions"),
}


@cache
def _document(service="compute"):
    return json.loads(files("googleapiclient").joinpath(f"discovery_cache/documents/{service}.v1.json").read_bytes())


def find_permission_test(http_method, path):
    """The service whose test of permissions is at this path."""
    for service, (*resources, verb) in _PERMISSION_TESTS.items():
        holder = document = _document(service)
        for resource in resources:
            holder = holder["resources"][resource]
        method = holder["methods"][verb]
        pattern = re.sub(r"\{\w+\}", "[^/]+", f"/{document['servicePath']}{method.get('flatPath', method['path'])}")
        if method["httpMethod"] == http_method and re.fullmatch(pattern, path):
            return service
    raise HttpError(405, "methodNotAllowed", f"The stand-in does not serve {http_method} {path}")


@cache
def _route(name):
    resource, verb = name.split(".")
    method = _document()["resources"][resource]["methods"][verb]
    return method, re.compile("/compute/v1/" + re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", method["flatPath"]))


def find_method(names, http_method, path):
    """The name of the method at this path, and the path's parameters."""
    for name in names:
        method, pattern = _route(name)
        if method["httpMethod"] == http_method and (match := pattern.fullmatch(path)):
            return name, {key: unquote(value) for key, value in match.groupdict().items()}
    raise HttpError(405, "methodNotAllowed", f"The stand-in does not serve {http_method} {path}")


def check_request(name, params, body):
    method, _ = _route(name)
    known = _document()["parameters"] | method["parameters"]
    for key, value in params.items():
        if key not in known:
            raise invalid(key, value, "Unknown parameter.")
        _check_pattern(known[key], value, key)
    if "request" in method:
        _check(method["request"], body, "resource")
    elif body:
        raise invalid("resource", body, "This method takes no body.")


def check_reply(name, reply):
    _check(_route(name)[0]["response"], reply, "reply")


def _check(schema, value, where):
    schema = _document()["schemas"].get(schema.get("$ref"), schema)
    if not isinstance(value, _TYPES.get(schema["type"], object)):
        raise invalid(where, value, f"Must be of type {schema['type']}.")
    if "enum" in schema and value not in schema["enum"]:
        raise invalid(where, value, f"Must be one of {schema['enum']}.")
    if schema["type"] == "string":
        _check_pattern(schema, value, where)
    elif schema["type"] == "array":
        for index, item in enumerate(value):
            _check(schema["items"], item, f"{where}[{index}]")
    elif schema["type"] == "object":
        for key, item in value.items():
            field = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
            if field is None:
                raise invalid(f"{where}.{key}", item, "Unknown field.")
            _check(field, item, f"{where}.{key}")


def _check_pattern(schema, value, where):
    if "pattern" in schema and not re.fullmatch(schema["pattern"], value):
        raise invalid(where, value, f"Must be a match of regex '{schema['pattern']}'")
