"""The JSON cases that every port of the SDK must pass. docs/spec/conformance.md has the format."""
