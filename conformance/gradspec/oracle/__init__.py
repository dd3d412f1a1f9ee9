"""What the reference says about a program: its answer, its noise, and finite differences."""
