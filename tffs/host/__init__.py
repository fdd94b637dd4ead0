"""Living inside TensorFlow's process: loading, memory, statuses, exit, signals and fork."""
