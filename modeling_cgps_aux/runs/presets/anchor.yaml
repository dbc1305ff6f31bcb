# Each node of the program picks a word of the request, and reads its label there.
# The number of steps follows from the number of pairs.
architecture: anchor

per_device_train_batch_size: 8
batch_by_length: true
learning_rate: 3.0e-3
encoder_rate_factor: 0.05
lr_scheduler_type: linear
warmup_steps: 0.08
adam_beta2: 0.98
weight_decay: 0.01
max_grad_norm: 5.0
fit_threshold: 0.8
