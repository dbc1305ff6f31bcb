# The control for the goal models: a small Transformer.
extends: factored
scorer: transformer

learning_rate: 3.0e-3
warmup_steps: 25
lr_scheduler_type: cosine
max_grad_norm: 1.0
