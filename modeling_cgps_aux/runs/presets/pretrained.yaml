# Fine-tunes a pretrained sequence-to-sequence model, with any streams or none.
architecture: pretrained
hidden_size: 64
intermediate_size: 128
embedding_std: 0.5
dropout: 0.0

max_steps: 400
per_device_train_batch_size: 16
per_device_eval_batch_size: 64
batch_by_length: true
learning_rate: 5.0e-4
new_rate_factor: 10.0
embedding_rate_factor: 3.0
warmup_steps: 10
adam_beta2: 0.98
logging_steps: 10
save_steps: 100
