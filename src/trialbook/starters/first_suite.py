"""The suite and agent that `init` writes."""

import json
from importlib.resources import files
from pathlib import Path

from trialbook.records.errors import TrialbookError
from trialbook.suite.spec import json_schema


def write_first_suite(folder: Path) -> list[Path]:
    shipped = files("trialbook.starters") / "first_files"
    texts = {folder / name: (shipped / name).read_text("utf-8") for name in ("suite.yaml", "my_agent.py")}
    if taken := [str(path) for path in texts if path.exists()]:
        raise TrialbookError(
            f"init never overwrites, and found {' and '.join(taken)}. Try: trialbook init my-evals"
        )
    if not (schema := folder / "suite.schema.json").exists():
        texts[schema] = json.dumps(json_schema(), indent=2) + "\n"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            path.write_text(text, "utf-8")
    except OSError as error:
        raise TrialbookError(
            f"{error.filename}: {error.strerror}. Name a folder that you can write to."
        ) from error
    return list(texts)
