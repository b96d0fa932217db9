"""The release number, read by the build and recorded in reports."""

__version__ = "0.2.0"
