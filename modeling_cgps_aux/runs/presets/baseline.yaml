# The CGPS-Transformer with no auxiliary streams.
extends: paper
aux: none
max_steps: 3000
