"""The JSON cases that every port of the SDK must pass. docs/format.md describes the file."""
