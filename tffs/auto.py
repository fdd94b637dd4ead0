"""Importing this registers every built-in, installed and configured scheme."""

from tffs.claims import claim as _claim

_claim()
