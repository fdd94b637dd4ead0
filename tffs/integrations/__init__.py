"""Making other libraries work on tffs's schemes. There is one file for each, applied when that library is imported."""
