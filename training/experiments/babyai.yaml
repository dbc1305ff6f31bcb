# The goal models on real minigrid scenes, from 50 scenes a mission.
pages: [../../docs/results.md]
settings: {task: babyai/goto_local, environment: minigrid}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
columns:
  - {name: Seen top-1, score: eval_exact_match}
  - {name: Held-out top-1, score: test_exact_match}
  - {name: Held-out soft F1, score: test_soft_f1}
  - {name: Held-out success, score: test_success}
  - {name: At random, score: test_random_success}
rows:
  - {name: "sparse, goal cells", settings: {preset: sparse}}
  - {name: "sparse, label-free, learned mask", settings: {preset: sparse, supervision: learned_mask}}
  - {name: "sparse, label-free, fixed mask", settings: {preset: sparse, supervision: fixed_mask}}
  - {name: "factored, goal cells", settings: {preset: factored}}
  - {name: "plain, goal cells", settings: {preset: plain}}
