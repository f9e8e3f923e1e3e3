"""The CA, the serving certificate, and their rotation."""
