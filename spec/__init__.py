"""The text of the spec, installed as package data."""
