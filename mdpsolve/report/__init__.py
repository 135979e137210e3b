"""Results as blocks for a renderer to lay out, and as JSON, CSV and JUnit."""
