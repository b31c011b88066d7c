"""Training with differential privacy. docs/reference/epsilon.md has the proof, one module at a time."""
