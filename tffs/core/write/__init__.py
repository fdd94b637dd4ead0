"""Writing a file so that it is published whole or not at all."""
