"""Files on a scheme for Python code that does not call TensorFlow: `filesystem`, `staged`, `ls`, `cat` and `cp`."""
