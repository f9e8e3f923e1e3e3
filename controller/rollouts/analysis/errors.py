"""The failure of any measurement."""


class SourceUnavailable(Exception):
    """The message goes into users' status, so it holds no URL and no credential."""
