"""Getting a plugin to every process that needs it: making and packing a project, and hooks into other tools."""
