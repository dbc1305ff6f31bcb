# The architecture, streams and loss of Jiang & Bansal (2021), at a width and schedule for a CPU.
architecture: cgps
stream_set: paper

decoder_type: transformer
hidden_size: 64
intermediate_size: 128
num_attention_heads: 2
encoder_layers: 2
decoder_layers: 2
embedding_std: 0.3
embedding_noise: 1.0
clean_every: 8  # the noise dwarfs so small an embedding, and prediction has none
embedding_penalty: 0.01
# As in the authors' code, AuxSeq2 has an attention of its own, wired like that of the actions.
heads:
  seq2: {query: L2-Out, key: c, value: p}
loss_weights:
  seq2: 0.5

max_steps: 5000
best_of: 2  # the authors choose among checkpoints on the dev set, and we among attempts
per_device_train_batch_size: 64
batch_by_length: true
rare_length_boost: 0.6  # so short a run would hardly see one-clause commands otherwise
learning_rate: 3.0e-3
embedding_rate_factor: 3.0  # so that the penalty draws like words together in time
lr_scheduler_type: cosine
warmup_steps: 50
adam_beta2: 0.98
weight_decay: 0.6  # ours, and the setting that matters most at this scale: see docs/method.md
