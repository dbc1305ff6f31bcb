# How hard a compound split of all SCAN is.
pages: [../../docs/results.md]
settings: {preset: baseline, train_file: scan/tasks.txt}
columns:
  - {name: Training pairs, score: train_exact_match}
  - {name: Test, score: test_exact_match}
rows:
  - {name: random, settings: {split_by: random}}
  - {name: compound, settings: {split_by: compound}}
