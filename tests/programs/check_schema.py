"""Checks reports against a schema, and also refuses any field that the schema does not name."""

import json
import sys
from pathlib import Path

import jsonschema


def closed(part):
    return part | {"additionalProperties": False} if "properties" in part else part


schema, *reports = (Path(path).read_text() for path in sys.argv[1:])
for report in reports:
    jsonschema.validate(json.loads(report), json.loads(schema, object_hook=closed))
