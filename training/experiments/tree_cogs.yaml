# tree on the generalization sets of variable-free COGS and SLOG. Unpack SLOG's into slog/ first.
pages: [../../docs/results.md]
settings: {preset: tree, case_column: 3, tuned_on_tenth: true}
seeds: [0, 1, 2]
columns:
  - name: COGS
    settings:
      train_file: cogs_varfree/train.tsv
      test_file: cogs_varfree/gen.tsv
  - name: SLOG
    settings:
      train_file: slog/train.tsv
      test_file: slog/gen_varfreeLF.tsv
rows:
  - {name: tree}
  - {name: "tree, on the rows not tuned on", score: test_untuned_exact_match}
  - name: "tree, the templates' counts with no network"
    settings: {network_weight: 0.0}
    seeds: [0]
  - {name: "Published: Transformer", published: {SLOG: 28.7}}
  - {name: "Published: T5-base", published: {SLOG: 72.7}}
  - {name: "Published: T5 with CSL", published: {COGS: 99.5}}
