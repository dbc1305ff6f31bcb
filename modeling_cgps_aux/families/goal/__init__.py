"""Models that find the cells that a mission names."""
