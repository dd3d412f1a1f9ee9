"""Runs the suite under pytest, one batch of cases for each pytest item."""
