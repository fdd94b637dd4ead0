"""Keras's saving and loading on a URI."""
