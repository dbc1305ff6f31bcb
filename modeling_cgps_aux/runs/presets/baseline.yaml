# The CGPS-Transformer with no auxiliary streams, on a schedule that fits SCAN's training pairs.
extends: paper
aux: none
cross_position_bias: true  # as in the authors' code

max_steps: 3000
best_of: 1
batch_by_length: false
rare_length_boost: 0.8  # only the other bare verbs can draw the role of "jump" towards theirs
learning_rate: 2.0e-2
muon_rate_factor: 0.5
embedding_rate_factor: 1.5
weight_decay: 0.1
