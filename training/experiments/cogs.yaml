# The pointer decoder on COGS with numbered variables.
pages: [../../docs/results.md]
settings: {task: cogs, preset: cogs}
columns:
  - {name: In distribution, score: test_exact_match}
  - {name: Generalization, score: gen_exact_match}
  - {name: Its rows not tuned on, score: gen_untuned_exact_match}
rows:
  - {name: cogs}
  - {name: "Published: supertagging (Petit et al. 2023)", published: {Generalization: 98.1}}
