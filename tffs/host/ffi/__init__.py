"""The border with C: structs, memory, statuses, callbacks, and loading the tables into TensorFlow."""
