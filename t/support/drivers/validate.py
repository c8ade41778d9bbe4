"""Checks [definition, value] pairs on standard input against the MCP schema that the argument names."""

import json
import sys
from pathlib import Path
from typing import Any

from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for


def faults(schema: dict[str, Any], cases: list[tuple[str, Any]]) -> list[str]:
    section = "$defs" if "$defs" in schema else "definitions"
    found = []
    for definition, value in cases:
        validator = validator_for(schema)({**schema, "$ref": f"#/{section}/{definition}"})
        if error := best_match(validator.iter_errors(value)):
            found.append(f"not a valid {definition}: {error.json_path}: {error.message}\n  in {json.dumps(value):.500}")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(json.loads(Path(sys.argv[1]).read_bytes()), json.load(sys.stdin))) or 0)
