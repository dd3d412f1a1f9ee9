"""From observations to verdicts, and from failures to reproductions."""
