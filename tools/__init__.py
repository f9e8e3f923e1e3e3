"""Tools for working on Tidegate. They are not installed with it."""
