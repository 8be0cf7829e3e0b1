import json

import msgspec
import pytest
from jsonschema import Draft202012Validator

from gapmend import Network
from gapmend.agents.topics import OUTPUTS, PUBLIC
from gapmend.engine.replay import table_readings
from gapmend.simulation import simulate
from schemas.generate import FOLDER, schema_files


def validator(topic):
    schema = json.loads((FOLDER / f"{topic}.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_every_public_topic_has_a_current_schema():
    written = {path.name: path.read_text() for path in FOLDER.glob("*.json")}
    assert set(written) == {f"{topic}.json" for topic in PUBLIC}
    assert written == schema_files(), "run `python -m schemas.generate`"


def test_records_of_every_status_fit_their_schemas():
    _, observed = simulate(4, 200, missing=0)
    observed.values[100:103, 0] = observed.values[120:123, 1] = float("nan")
    observed.values[150:170, 2] = float("nan")
    network = Network(step="10min", max_gap=10, publish_completed=True)
    records = [r for output in network.push(table_readings(observed)) for r in output.records()]
    for row in (100, 101, 102):
        records += network.add(observed.names[0], int(observed.times_ms()[row]), 1.5)

    validators = {topic: validator(topic) for topic in OUTPUTS}
    for record in records:
        validators[record.topic].validate(json.loads(msgspec.json.encode(record)))
    statuses = {topic: set() for topic in OUTPUTS}
    for record in records:
        statuses[record.topic].add(getattr(record, "status", None))
    assert statuses == {
        "rankings": {None},
        "imputations": {"provisional", "final", "retracted", "withdrawn"},
        "gaps": {"open", "closed", "withdrawn"},
        "completed": {"observed", "estimated", "withheld"},
    }


@pytest.mark.parametrize(
    ("record", "is_valid"),
    [
        ({"series": "SIO", "time": "2025-01-01T00:10:00Z", "value": 3.4, "unit": "°C"}, True),
        ([{"value": None}, {"series": 7, "time": 1735690200, "value": 3}], True),
        ({"series": "SIO"}, False),
        ({"series": " ", "value": 1}, False),
        ({"series": "S" * 201, "value": 1}, False),
        ([{"value": "3.4"}], False),
    ],
)
def test_the_input_schema_tells_readings_from_the_rest(record, is_valid):
    assert validator("measurements").is_valid(record) == is_valid
