"""A package only so that the wheel carries these files."""
