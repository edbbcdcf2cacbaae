"""The JSON Schema of a suite file, for editors."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import ModelSchema

from trialbook.suite.spec import SuiteSpec
from trialbook.suite.values import Spec


def json_schema() -> dict[str, Any]:
    schema = SuiteSpec.model_json_schema(schema_generator=_Described)
    tasks = schema["properties"]["tasks"]
    schema["properties"]["tasks"] = {
        "description": tasks.pop("description"),
        "anyOf": [tasks, {"type": "string"}],
    }
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema, "title": "trialbook suite"}


class _Described(GenerateJsonSchema):
    """Describes each key by the text below it. pydantic's own option for that would slow every start."""

    def model_schema(self, schema: ModelSchema) -> JsonSchemaValue:
        made = super().model_schema(schema)
        for name, text in _descriptions(schema["cls"]).items():
            made["properties"][name]["description"] = text
        return made


def _descriptions(model: type) -> dict[str, str]:
    found = {}
    bases = [base for base in model.__mro__ if issubclass(base, Spec)]
    for base in reversed(getattr(model, "key_sources", bases)):
        (source,) = ast.parse(inspect.getsource(base)).body
        for statements in pairwise(ast.iter_child_nodes(source)):
            match statements:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = inspect.cleandoc(text)
    return found
