"""Backends in any language. docs/protocol.md describes what passes between them and us."""
