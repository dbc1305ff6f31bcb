# The gSCAN baseline of Ruis et al. (2020) on its own schedule, with the two auxiliary sequences of
# Jiang & Bansal (2021). For the baseline alone, add --aux none.
extends: lstm

max_steps: 200000
per_device_train_batch_size: 200
batch_by_length: false
learning_rate: 1.0e-3
# Within 2% of their decay, a factor of 0.9 in every 20,000 steps.
lr_scheduler_type: polynomial
lr_scheduler_kwargs: {lr_end: 3.49e-4, power: 1.43}
warmup_steps: 0
max_grad_norm: 0
eval_strategy: steps
eval_steps: 1000
save_steps: 1000
load_best_model_at_end: true
