# The same for counters that tell each step from the rest: they are its only memory, as in `fast`.
extends: pretrained
stream_set: counters
streams_first: true
whole_tokens: true
num_attention_heads: 2
embedding_noise: 0.5
state_noise: 0.8
state_penalty: 0.02

max_steps: 200
per_device_eval_batch_size: 256  # finished rows leave the batch
batch_by_length: false  # every target counts for the same number of steps
steps_per_example: 6
outermost_weight: 4.0
