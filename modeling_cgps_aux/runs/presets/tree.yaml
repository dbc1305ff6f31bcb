# Each word writes a template with holes, and a search finds the best tree of them.
architecture: tree
split_punctuation: true

max_steps: 1000
per_device_train_batch_size: 32
learning_rate: 5.0e-3
embedding_rate_factor: 1.0
lr_scheduler_type: cosine
warmup_steps: 20
adam_beta2: 0.98
weight_decay: 0.05
fit_threshold: 0.9
