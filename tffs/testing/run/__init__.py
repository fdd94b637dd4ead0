"""Running cases in a worker process, so that a hang or a crash ends one case and not the run."""
