"""Reads a JSON Schema and some documents from a file, and prints a list of what is wrong with each."""

import json
import sys
from pathlib import Path

from jsonschema import Draft7Validator  # type: ignore[import-untyped]

if __name__ == "__main__":
    given = json.loads(Path(sys.argv[1]).read_text())
    Draft7Validator.check_schema(given["schema"])
    validator = Draft7Validator(given["schema"])
    faults = [
        [f"{error.json_path}: {error.message}" for error in validator.iter_errors(document)]
        for document in given["documents"]
    ]
    print(json.dumps(faults))
