# How many demonstrations each goal model needs. No goal cell is labelled.
pages: [../../docs/results.md]
settings: {task: babyai/goto_local, environment: minigrid, supervision: fixed_mask}
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
axis: scenes_per_mission
columns:
  - {name: Seen top-1, score: eval_exact_match}
  - {name: Held-out top-1, score: test_exact_match}
rows:
  - {name: "sparse, 5", settings: {preset: sparse, scenes_per_mission: 5}}
  - {name: "sparse, 20", settings: {preset: sparse, scenes_per_mission: 20}}
  - {name: "sparse, 100", settings: {preset: sparse, scenes_per_mission: 100}}
  - {name: "sparse, 500", settings: {preset: sparse, scenes_per_mission: 500}}
  - {name: "factored, 5", settings: {preset: factored, scenes_per_mission: 5}}
  - {name: "factored, 20", settings: {preset: factored, scenes_per_mission: 20}}
  - {name: "factored, 100", settings: {preset: factored, scenes_per_mission: 100}}
  - {name: "factored, 500", settings: {preset: factored, scenes_per_mission: 500}}
  - {name: "plain, 5", settings: {preset: plain, scenes_per_mission: 5}}
  - {name: "plain, 20", settings: {preset: plain, scenes_per_mission: 20}}
  - {name: "plain, 100", settings: {preset: plain, scenes_per_mission: 100}}
  - {name: "plain, 500", settings: {preset: plain, scenes_per_mission: 500}}
  - {name: "goal-transformer, 5", settings: {preset: goal-transformer, scenes_per_mission: 5}}
  - {name: "goal-transformer, 20", settings: {preset: goal-transformer, scenes_per_mission: 20}}
  - {name: "goal-transformer, 100", settings: {preset: goal-transformer, scenes_per_mission: 100}}
  - {name: "goal-transformer, 500", settings: {preset: goal-transformer, scenes_per_mission: 500}}
