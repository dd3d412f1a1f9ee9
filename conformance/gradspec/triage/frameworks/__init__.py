"""Where a framework with an API of its own may answer unlike PyTorch."""
