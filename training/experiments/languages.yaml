# Induced streams away from clean SCAN. Cells are the model's score / that of the rules alone.
pages: [../../docs/results.md]
settings: {preset: fast}
columns:
  - {name: Test, score: [test_exact_match, rules_test_exact_match]}
rows:
  - {name: "MCD2, every word renamed", settings: {task: languages/renamed_mcd2}}
  - {name: "MCD2, 2% of the outputs corrupted", settings: {task: languages/corrupted_mcd2}, seeds: [0, 1]}
  - {name: "length, 2% of the outputs corrupted", settings: {task: languages/corrupted_length}}
  - {name: "Language 0: two clauses", settings: {task: languages/0}}
  - {name: "Language 1: two clauses", settings: {task: languages/1}}
  - {name: "Language 2: two clauses", settings: {task: languages/2}}
  - {name: "Language 3: three clauses, one conjunction", settings: {task: languages/3}}
  - {name: "Language 4: three clauses, one conjunction", settings: {task: languages/4}}
  - {name: "Language 5: three clauses, two conjunctions", settings: {task: languages/5}}
  - {name: "Language 6: three clauses, two conjunctions", settings: {task: languages/6}}
  - {name: "Language 7: four clauses, two conjunctions", settings: {task: languages/7}}
