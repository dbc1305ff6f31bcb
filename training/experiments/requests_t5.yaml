# A fine-tuned T5-small on requests that people wrote, trained until it fits its pairs.
pages: [../../docs/results.md]
settings:
  model_name_or_path: google-t5/t5-small
  preset: pretrained
  aux: none
  max_steps: 300
  learning_rate: 1.0e-3
score: [test_exact_match, train_exact_match]
columns:
  - {name: PIZZA, settings: {task: pizza}}
  - {name: SNIPS, settings: {task: snips}}
  - name: TOP reminder
    settings: {train_file: real/top/reminder/train.tsv, test_file: real/top/reminder/test.tsv}
rows:
  - {name: T5-small}
