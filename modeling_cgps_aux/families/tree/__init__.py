"""Tree models: each word writes a template, whose holes other words fill."""
