# The control: a stock T5 of the size of `paper`, from scratch, on a schedule that fits SCAN.
extends: paper
architecture: t5
aux: none
embedding_std: 1.0
clean_every: 0

max_steps: 1500
best_of: 1
batch_by_length: false
rare_length_boost: 0.0
learning_rate: 2.5e-3
muon_rate_factor: 2.0
embedding_rate_factor: 12.0
weight_decay: 0.01
