# Table 5 of Jiang & Bansal (2021).
pages: [../../docs/method.md]
settings: {preset: baseline}
columns:
  - {name: MCD1, settings: {task: scan/mcd1}, score: [eval_exact_match, train_exact_match]}
  - {name: MCD2, settings: {task: scan/mcd2}, score: [eval_exact_match, train_exact_match]}
  - {name: length, settings: {task: scan/length}, score: [test_tuning_exact_match, train_exact_match]}
rows:
  - {name: "paper, no stream"}
  - {name: "Published, no stream", published: {MCD1: 10.5, MCD2: 3.5, length: 0.0}}
  - {name: "paper, seq1", settings: {aux: task, max_steps: 1800, streams: [seq1]}}
  - {name: "Published, seq1", published: {MCD1: 16.0, MCD2: 5.1, length: 0.8}}
  - {name: "paper, seq2", settings: {aux: task, max_steps: 1800, streams: [seq2]}}
  - {name: "Published, seq2", published: {MCD1: 43.2, MCD2: 14.2, length: 24.6}}
  - {name: "paper, both", settings: {aux: task, max_steps: 1800, labelled_share: 0.4}}  # as in Table 4
  - {name: "Published, both", published: {MCD1: 100, MCD2: 100, length: 100}}
