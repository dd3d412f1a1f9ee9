"""Runs programs and the spec's examples on anything with PyTorch's API."""
