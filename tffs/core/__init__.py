"""TensorFlow's filesystem rules in plain Python, written once for every plugin."""
