"""Prints the JSON Schema of the alerts topic, which `make schema` publishes in the docs."""

import json

import msgspec

from samehand.models.schema.alerts import Notice


def alerts_schema() -> str:
    """Returns the schema as JSON text."""
    heading = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A record of samehand's alerts topic",
    }
    return json.dumps(heading | msgspec.json.schema(Notice), indent=2) + "\n"


if __name__ == "__main__":
    print(alerts_schema(), end="")
