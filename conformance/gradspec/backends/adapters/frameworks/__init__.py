"""The adapters that come with gradspec. None imports its framework: each only spells calls."""
