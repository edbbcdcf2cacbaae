"""The check against a JSON Schema."""

import functools
import json
from pathlib import Path
from typing import Any

from jsonschema import SchemaError, exceptions, validators
from referencing import Registry

from trialbook.grading.base import Decision
from trialbook.grading.checks.text import Test
from trialbook.records.errors import TrialbookError
from trialbook.tables.encoding import decode


def schema_test(schema: Any, folder: Path) -> Test:
    """`schema` is one, or the path of a file that holds one."""
    if isinstance(schema, str):
        path = folder / schema
        try:
            schema = json.loads(decode(path.read_bytes(), str(path)))
        except (OSError, ValueError) as error:
            raise TrialbookError(f"cannot read the schema {path}: {error}. Name a JSON file.") from error
    if not isinstance(schema, dict):
        raise TrialbookError("json_schema must be a mapping, such as {type: object}, or a file's path.")
    return _test(json.dumps(schema))


@functools.lru_cache(maxsize=256)
def _test(schema_json: str) -> Test:
    schema = json.loads(schema_json)
    kind = validators.validator_for(schema)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise TrialbookError(
            f"this is not a valid JSON Schema: at {error.json_path}, {error.message}."
        ) from error
    # An empty registry, because the default one fetches each $ref from the network.
    validator = kind(schema, registry=Registry())

    def test(value: Any) -> Decision:
        error = exceptions.best_match(validator.iter_errors(value))
        return Decision(True) if error is None else Decision(False, f"at {error.json_path}: {error.message}")

    return test
