"""Programs with their answers, as files. docs/vectors.md states how to compare with them."""
