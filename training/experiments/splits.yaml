# How hard a compound split of all SCAN is. With the preset's own noise and schedule, `baseline` does not fit.
pages: [../../docs/results.md]
settings: {preset: baseline, train_file: scan/tasks.txt, max_steps: 8000, weight_decay: 0.1, embedding_noise: 0.2}
columns:
  - {name: Training pairs, score: train_exact_match}
  - {name: Test, score: test_exact_match}
rows:
  - {name: "random, 8,000 steps", settings: {split_by: random}}
  - {name: "compound, 5,000 steps", settings: {split_by: compound, max_steps: 5000}}
