"""The parts of the OpenAPI document that come from the gate rather than from a route."""

from typing import Any

from adesn.service.web.access import Scope, scope_needed
from adesn.service.web.replies import PROBLEM_TYPE, Problem

_SCHEMAS = "#/components/schemas/"


def describe_gate(document: dict[str, Any]) -> None:
    """Add keys and problem documents to every operation."""
    components = document["components"]
    problem = Problem.model_json_schema(ref_template=_SCHEMAS + "{model}")
    components["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
    for unused in ("HTTPValidationError", "ValidationError"):
        components["schemas"].pop(unused, None)
    components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}

    content = {PROBLEM_TYPE: {"schema": {"$ref": _SCHEMAS + "Problem"}}}
    failures = {
        "4XX": {"description": "The request is at fault, and changed nothing.", "content": content},
        "503": {"description": "Try again after `Retry-After` seconds.", "content": content},
    }
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            operation["responses"].pop("422", None)
            operation["responses"] = failures | operation["responses"]
            scope = scope_needed(method.upper(), path)
            if scope is not Scope.PUBLIC:
                # The empty choice is a server on loopback that has no keys.
                operation["security"] = [{"key": [scope.name.lower()]}, {}]
