"""Programs of several steps, with views and in-place writes."""
