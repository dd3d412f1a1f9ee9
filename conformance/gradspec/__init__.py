"""The conformance suite for autograd semantics. Its public surface is the `gradspec` command."""

__version__ = "0.1.0"
