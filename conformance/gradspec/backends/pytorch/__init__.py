"""The backends with PyTorch's API: its devices, its transforms, and libraries like it."""
