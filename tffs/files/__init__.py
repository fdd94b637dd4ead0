"""Files on a scheme for Python code that does not call TensorFlow: `filesystem`, `staged`, `sync` and the commands.

A `Location` is one path, on a scheme or on this machine. Every copy, move and sync is a `Plan` of locations, which is
checked as a whole and then carried out by `copying`.
"""
