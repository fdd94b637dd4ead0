"""TensorFlow's own readers and writers."""
