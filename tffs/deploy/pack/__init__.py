"""`tffs pack`: turning a plugin project into something that other machines can load."""
