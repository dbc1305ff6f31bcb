settings: {preset: fast, train_file: pairs.csv, max_steps: 40, warmup_steps: 0, save_steps: 20}
score: train_exact_match
columns:
  - name: small
    settings: {hidden_size: 8, intermediate_size: 8, encoder_layers: 1, per_device_train_batch_size: 8}
rows:
  - {name: far-sighted, settings: {sight: 9}}
