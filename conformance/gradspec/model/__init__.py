"""The data that the other packages exchange: programs, answers, observations and findings."""
