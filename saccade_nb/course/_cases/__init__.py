"""The checkers of the exercises. Each module adds its own to the tables when it is imported."""
