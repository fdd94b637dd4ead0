"""Importing this registers every built-in, installed and configured scheme."""

from tffs.schemes.available import claim as _claim

_claim()
