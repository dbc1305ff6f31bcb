"""One whole run: its settings, presets, restarts and folder."""
