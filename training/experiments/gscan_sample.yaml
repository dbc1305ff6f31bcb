# Our model, trained on generated examples, on a file that was drawn with the official generator.
pages: [../../docs/results.md]
settings: {task: gscan, preset: walker, test_size: 100, test_file: gscan/sample.json.gz}
columns:
  - {name: A, score: file_test_exact_match}
  - {name: B, score: file_visual_easier_exact_match}
  - {name: C, score: file_visual_exact_match}
  - {name: D, score: file_situational_1_exact_match}
  - {name: E, score: file_situational_2_exact_match}
  - {name: F, score: file_contextual_exact_match}
  - {name: G, score: file_adverb_1_exact_match}
  - {name: H, score: file_adverb_2_exact_match}
  - {name: H with a pull, score: file_adverb_2_case_pull_exact_match}
rows:
  - {name: "walker, k = 10", seeds: [0, 1, 2]}
