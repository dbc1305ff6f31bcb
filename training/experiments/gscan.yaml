# Our model on generated gSCAN examples.
pages: [../../docs/results.md]
settings: {task: gscan, preset: walker}
columns:
  - {name: A, score: test_exact_match}
  - {name: B, score: visual_easier_exact_match}
  - {name: C, score: visual_exact_match}
  - {name: D, score: situational_1_exact_match}
  - {name: E, score: situational_2_exact_match}
  - {name: F, score: contextual_exact_match}
  - {name: G, score: adverb_1_exact_match}
  - {name: H, score: adverb_2_exact_match}
  - {name: H with a pull, score: adverb_2_case_pull_exact_match}
rows:
  - {name: "walker, k = 10", seeds: [0, 1, 2]}
  - {name: "k = 10, a second draw of all examples", settings: {generator_seed: 1}}
  - {name: "k = 10, a third draw", settings: {generator_seed: 2}}
  - {name: "k = 1", settings: {few_shot: 1}}
  - name: "Published: Ruis et al. 2020, k = 10"
    published: {A: 97.7, B: 55.0, C: 23.5, D: 0.0, E: 35.0, F: 92.5, G: 2.0, H: 22.7}
  - name: "Published: Kuo et al. 2020, k = 10"
    published: {A: 97.3, B: 95.4, C: 80.2, D: 5.7, E: 75.2, F: 98.6, G: 33.3, H: 22.0}
  - name: "Published: Gao et al. 2020"
    published: {A: 98.6, B: 99.1, C: 80.3, D: 0.2, E: 87.3, F: 99.3, H: 33.6}
  - name: "Published: Qiu et al. 2021, k = 1"
    published: {A: 99.95, B: 99.9, C: 99.25, D: 0.0, E: 99.0, F: 99.98, G: 0.0, H: 22.2}
