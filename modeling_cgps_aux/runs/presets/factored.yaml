# A goal model whose words match each attribute of a cell apart.
architecture: goal
scorer: factored
hidden_size: 48

max_steps: 500
per_device_train_batch_size: 32
learning_rate: 3.0e-2
lr_scheduler_type: constant
max_grad_norm: 0
