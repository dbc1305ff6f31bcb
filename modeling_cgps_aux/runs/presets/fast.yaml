# Our variant: the chain decoder, three counters, and word classes found in the training pairs.
architecture: cgps
stream_set: counters
word_classes: true
token_classes: true

decoder_type: chain
hidden_size: 32
intermediate_size: 64
num_attention_heads: 1
encoder_layers: 1
position_buckets: 3
position_tilt: 3.0
embedding_std: 0.3
embedding_noise: 1.0
embedding_penalty: 0.003
state_noise: 1.0
state_penalty: 0.02

max_steps: 1000
per_device_train_batch_size: 64
steps_per_example: 10
outermost_weight: 4.0
learning_rate: 1.0e-2
embedding_rate_factor: 3.0
lr_scheduler_type: cosine
warmup_steps: 25
adam_beta2: 0.98
weight_decay: 0.3
fit_threshold: 1.0
max_restarts: 2
