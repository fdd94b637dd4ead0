"""`tffs bench`: measuring any scheme. It uses the suite's worker process, drivers and clean-up."""
