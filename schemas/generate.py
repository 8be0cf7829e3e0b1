"""Writes each public topic's JSON Schema from its model: `python -m schemas.generate`."""

import json
from pathlib import Path
from typing import Annotated, get_args

import msgspec

from gapmend.models.limits import MAX_READINGS_PER_RECORD
from gapmend.models.measurement import DeadLetterHeaders, Measurement
from gapmend.models.records import Record

FOLDER = Path(__file__).parent
_SEVERAL = Annotated[list[Measurement], msgspec.Meta(max_length=MAX_READINGS_PER_RECORD)]
_MODELS = {
    "measurements": Measurement | _SEVERAL,
    **{model.topic: model for model in get_args(Record)},
    "dead-letters": DeadLetterHeaders,
}


def schema_files() -> dict[str, str]:
    """Each file's name and text."""
    files = {}
    for topic, model in _MODELS.items():
        head = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": topic}
        files[f"{topic}.json"] = json.dumps(head | msgspec.json.schema(model), indent=2) + "\n"
    return files


if __name__ == "__main__":
    for name, text in schema_files().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
