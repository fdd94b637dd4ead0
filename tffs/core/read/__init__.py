"""Reading a file exactly, and ahead of the caller."""
