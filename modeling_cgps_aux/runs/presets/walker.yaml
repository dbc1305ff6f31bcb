# Our model for grounded commands: factored attention picks a cell, and a chain of heads acts.
architecture: cgps
stream_set: segments
quote_outermost: true

decoder_type: walker
hidden_size: 48
intermediate_size: 96
decoder_layers: 1
sparsity: 0.5
embedding_std: 0.1
state_noise: 0.5
state_penalty: 0.002
# What each head may read. The last two see neither the grid nor which move they wrap.
reads:
  move: [words, offset, line, move, repeats]
  turn: [words, offset, turn]
  repeats: [line, here, move, repeats]
  steps: [words, turn, steps]
  action: [words, turn, steps]

max_steps: 1000
per_device_train_batch_size: 64
batch_by_length: true
rare_word_boost: 0.7
learning_rate: 1.0e-2
embedding_rate_factor: 3.0
lr_scheduler_type: cosine
warmup_steps: 50
adam_beta2: 0.98
weight_decay: 0.05
