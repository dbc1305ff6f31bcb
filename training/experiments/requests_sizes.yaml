# The default with a list of values, with few pairs, and with many.
pages: [../../docs/results.md]
seeds: [0, 1, 2]
columns: [{name: Exact match}]
rows:
  - name: "PIZZA, 348 pairs, with its values"
    settings: {task: pizza, values: task}
  - name: "PIZZA, 32 pairs, with its values"
    settings:
      train_file: real/pizza/train32.tsv
      test_file: real/pizza/test.tsv
      values: real/pizza/values.tsv
      unordered: true
  - name: "SNIPS, all 13,784 pairs"
    settings: {train_file: real/snips/train_full.tsv, test_file: real/snips/test.tsv}
