"""The built-in plugins. They use only the public API, and are found through entry points like any other."""
