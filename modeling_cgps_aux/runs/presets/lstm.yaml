# The model of lstm-full, on a schedule for a CPU: 3% as many examples.
architecture: cgps
stream_set: paper

decoder_type: lstm
hidden_size: 100
dropout: 0.3

max_steps: 18750
per_device_train_batch_size: 64
batch_by_length: true
learning_rate: 3.0e-3
lr_scheduler_type: cosine
warmup_steps: 100
