"""Pages that several rankers share, and what their clicks teach."""
