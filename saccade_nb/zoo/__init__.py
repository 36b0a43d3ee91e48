"""Building, saving and loading models."""
