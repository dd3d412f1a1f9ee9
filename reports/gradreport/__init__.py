"""The results of a conformance run, and everything rendered from them."""
