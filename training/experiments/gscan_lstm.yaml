# Table 7 of Jiang & Bansal (2021), on a reduced schedule and on generated examples.
pages: [../../docs/gscan.md]
settings: {task: gscan, preset: lstm}
columns:
  - {name: A, score: test_exact_match}
  - {name: "G, k = 10", score: adverb_1_exact_match}
  - {name: H, score: adverb_2_exact_match}
  - {name: H with a pull, score: adverb_2_case_pull_exact_match}
rows:
  # As many training examples as the official file has.
  - {name: "LSTM, reduced", settings: {aux: none, train_size: 368000}}
  - {name: "Published: LSTM", published: {"G, k = 10": 2.04, H: 13.99}}
  - {name: "LSTM with auxiliary sequences, reduced", settings: {train_size: 368000}}
  - {name: "Published: with auxiliary sequences", published: {"G, k = 10": 4.87, H: 28.03}}
  # As many as the walker has.
  - {name: "40,000 examples: LSTM, reduced", settings: {aux: none}}
  - {name: "40,000 examples: with auxiliary sequences"}
  - {name: "40,000 examples: the target's cell marked", settings: {task: gscan/marked, aux: none}}
  - {name: "40,000 examples: the cell marked, with auxiliary sequences", settings: {task: gscan/marked}}
