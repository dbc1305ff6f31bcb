# Table 3 of Jiang & Bansal (2021). Each seed draws a subset of its own.
pages: [../../docs/method.md]
axis: train_fraction
columns:
  - {name: MCD1, settings: {task: scan/mcd1}, score: eval_exact_match}
  - {name: MCD2, settings: {task: scan/mcd2}, score: eval_exact_match}
  - {name: length, settings: {task: scan/length}, score: test_tuning_exact_match}
rows:
  - {name: "paper, 2%", settings: {preset: paper, max_steps: 1500, train_fraction: 0.02}}
  - {name: "Published, 2%", published: {MCD1: 76.5, MCD2: 28.3, length: 80.9}}
  - {name: "fast, 2%", settings: {preset: fast, train_fraction: 0.02}, seeds: [0, 1, 2]}
  - {name: "paper, 5%", settings: {preset: paper, max_steps: 1500, train_fraction: 0.05}, seeds: [0, 1, 2]}
  - {name: "Published, 5%", published: {MCD1: 97.8, MCD2: 89.6, length: 99.7}}
  - {name: "fast, 5%", settings: {preset: fast, train_fraction: 0.05}, seeds: [0, 1, 2]}
  - {name: "paper, 10%", settings: {preset: paper, max_steps: 1500, train_fraction: 0.1}}
  - {name: "Published, 10%", published: {MCD1: 99.1, MCD2: 93.2, length: 99.9}}
  - {name: "fast, 10%", settings: {preset: fast, train_fraction: 0.1}, seeds: [0, 1, 2]}
  - {name: "paper, 25%", settings: {preset: paper, max_steps: 1500, train_fraction: 0.25}}
  - {name: "Published, 25%", published: {MCD1: 100, MCD2: 99.9, length: 100}}
  - {name: "fast, 25%", settings: {preset: fast, train_fraction: 0.25}, seeds: [0, 1, 2]}
  - {name: "paper, 100%", settings: {preset: paper, max_steps: 1500, train_fraction: 1}, seeds: [0, 1, 2]}
  - {name: "Published, 100%", published: {MCD1: 100, MCD2: 100, length: 100}}
  - {name: "fast, 100%", settings: {preset: fast, train_fraction: 1}, seeds: [0, 1, 2]}
