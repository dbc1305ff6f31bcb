# Table 4 of Jiang & Bansal (2021): all pairs, with auxiliary labels on a share of them.
pages: [../../docs/method.md]
axis: label_fraction
columns:
  - {name: MCD1, settings: {task: scan/mcd1}, score: [eval_exact_match, train_exact_match]}
  - {name: MCD2, settings: {task: scan/mcd2}, score: [eval_exact_match, train_exact_match]}
  - {name: length, settings: {task: scan/length}, score: [test_tuning_exact_match, train_exact_match]}
rows:
  - {name: "paper, 0%", settings: {preset: baseline}}
  - {name: "Published, 0%", published: {MCD1: 10.5, MCD2: 3.5, length: 0.0}}
  - name: paper, 2%
    settings:
      <<: &paper {preset: baseline, aux: task, max_steps: 1800, labelled_share: 0.4}
      label_fraction: 0.02
  - {name: "Published, 2%", published: {MCD1: 1.8, MCD2: 1.4, length: 7.1}}
  - {name: "fast, 2%", settings: {preset: fast, label_fraction: 0.02}, seeds: [0, 1, 2]}
  - {name: "paper, 5%", settings: {<<: *paper, label_fraction: 0.05}, seeds: [0, 1, 2]}
  - {name: "Published, 5%", published: {MCD1: 72.7, MCD2: 29.5, length: 60.5}}
  - {name: "fast, 5%", settings: {preset: fast, label_fraction: 0.05}, seeds: [0, 1, 2]}
  - {name: "paper, 10%", settings: {<<: *paper, label_fraction: 0.1}}
  - {name: "Published, 10%", published: {MCD1: 89.2, MCD2: 52.3, length: 63.9}}
  - {name: "fast, 10%", settings: {preset: fast, label_fraction: 0.1}, seeds: [0, 1, 2]}
  - {name: "paper, 25%", settings: {<<: *paper, label_fraction: 0.25}}
  - {name: "Published, 25%", published: {MCD1: 98.5, MCD2: 71.5, length: 97.9}}
  - {name: "fast, 25%", settings: {preset: fast, label_fraction: 0.25}, seeds: [0, 1, 2]}
  - {name: "paper, 100%", settings: {<<: *paper, label_fraction: 1}}
  - {name: "Published, 100%", published: {MCD1: 100, MCD2: 100, length: 100}}
  - {name: "fast, 100%", settings: {preset: fast, label_fraction: 1}, seeds: [0, 1, 2]}
