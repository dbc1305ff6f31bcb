# For --model_name_or_path: learn the new words' rows, and leave all other weights as they are.
architecture: cgps
new_words_only: true

max_steps: 150
per_device_train_batch_size: 64
learning_rate: 3.0e-2
lr_scheduler_type: cosine
warmup_steps: 0
fit_threshold: 1.0
