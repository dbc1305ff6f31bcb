"""Files of any kind. Those of pairs are in `tasks/files`."""
