"""The faults that the suite makes: failures inside single plugin calls, and outages of the whole store."""
