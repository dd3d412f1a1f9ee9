"""The fixed suite: which cases there are, and how each is made."""
