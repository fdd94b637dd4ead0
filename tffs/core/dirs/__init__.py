"""TensorFlow's rules for directories, over real ones and over flat keys."""
