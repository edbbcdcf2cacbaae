import json


def command() -> None:
    """Print the JSON Schema of suite files, for editors.

    \b
    Example:
      trialbook schema > suite.schema.json
    """
    from trialbook.suite.spec import json_schema

    print(json.dumps(json_schema(), indent=2))
