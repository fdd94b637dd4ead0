"""The cases, one module for each area. A case's name is its promise."""
