"""The judge: a pure function of an answer and an observation. It runs nothing."""
