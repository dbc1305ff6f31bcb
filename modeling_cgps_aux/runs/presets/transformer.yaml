# The control: a stock T5 of the size of `paper`, from scratch.
extends: baseline
architecture: t5
dropout: 0.1
embedding_std: 1.0
clean_every: 0

learning_rate: 1.0e-3
embedding_rate_factor: 1.0
weight_decay: 0.01
