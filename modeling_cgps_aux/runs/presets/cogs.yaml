# The pointer decoder, for targets that quote their command. It has no streams.
architecture: cgps
aux: none

decoder_type: pointer
hidden_size: 64
intermediate_size: 128
num_attention_heads: 4
encoder_layers: 3
decoder_layers: 2
position_decay: 0.7
embedding_std: 0.1
embedding_noise: 0.3
clean_every: 8
word_dropout: 0.05
embedding_penalty: 0.01

max_steps: 2000
per_device_train_batch_size: 32
batch_by_length: true
rare_length_boost: 0.3
learning_rate: 3.0e-3
embedding_rate_factor: 3.0
lr_scheduler_type: cosine
warmup_steps: 100
adam_beta2: 0.98
weight_decay: 0.1
