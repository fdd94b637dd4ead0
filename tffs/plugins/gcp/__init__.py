"""What `gcs.py` needs beside gcsfs: single requests, their errors, uploads in parts, and hierarchical buckets."""
