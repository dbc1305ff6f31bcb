# tree on the generalization sets of variable-free COGS and SLOG.
pages: [../../docs/results.md]
settings: {preset: tree}
seeds: [0, 1, 2]
score: gen_exact_match
columns:
  - {name: COGS, settings: {task: cogs/varfree}}
  - {name: SLOG, settings: {task: slog}}
rows:
  - {name: tree}
  - {name: "tree, on the rows not tuned on", score: gen_untuned_exact_match}
  - {name: "tree, with no grafts", settings: {grafts: false}, seeds: [0], only: [COGS]}
  - name: "tree, the templates' counts with no network"
    settings: {network_weight: 0.0}
    seeds: [0]
  - {name: "Published: Transformer", published: {SLOG: 28.7}}
  - {name: "Published: T5-base", published: {SLOG: 72.7}}
  - {name: "Published: T5 with CSL", published: {COGS: 99.5}}
