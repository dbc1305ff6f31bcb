# Jiang & Bansal (2021) at full size, for a GPU.
extends: paper

# Section 4.2.
hidden_size: 128
intermediate_size: 256
per_device_train_batch_size: 512
batch_by_length: false
rare_length_boost: 0.0
learning_rate: 5.0e-3
embedding_rate_factor: 1.0
lr_scheduler_type: constant
warmup_steps: 0
weight_decay: 0.0

# The authors' code, where the paper is silent.
block_style: t5
dropout: 0.1
embedding_std: 1.0
clean_every: 0
cross_position_bias: true
tie_aux_embeddings: true
scale_logits: true
max_grad_norm: 1.0
num_train_epochs: 10000
best_of: 1
