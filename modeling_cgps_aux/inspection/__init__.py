"""Looking inside a model, as data, figures and HTML."""
