"""The values of inputs, and their layouts in memory."""
