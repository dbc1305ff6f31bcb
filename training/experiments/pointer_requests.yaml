# The pointer decoder on generated requests, with new names, new numbers and more clauses.
pages: [../../docs/results.md]
settings: {task: requests, preset: pointer}
seeds: [0]
columns:
  - {name: All}
  - {name: 1 clause, score: test_case_1_clauses_exact_match}
  - {name: 2 clauses, score: test_case_2_clauses_exact_match}
  - {name: 3 clauses, score: test_case_3_clauses_exact_match}
  - {name: 4 clauses, score: test_case_4_clauses_exact_match}
rows:
  - {name: pointer}
