# Table 7 of Jiang & Bansal (2021), on a reduced schedule and on generated examples.
pages: [../../docs/method.md]
settings: {task: gscan, preset: lstm}
columns:
  - {name: A, score: test_exact_match}
  - {name: "G, k = 10", score: adverb_1_exact_match}
  - {name: H, score: adverb_2_exact_match}
  - {name: H with a pull, score: adverb_2_case_pull_exact_match}
rows:
  - {name: "LSTM, reduced", settings: {aux: none}}
  - {name: "Published: LSTM", published: {"G, k = 10": 2.04, H: 13.99}}
  - {name: "LSTM with auxiliary sequences, reduced"}
  - {name: "Published: with auxiliary sequences", published: {"G, k = 10": 4.87, H: 28.03}}
  - {name: "Target's cell marked: LSTM, reduced", settings: {task: gscan/marked, aux: none}}
  - {name: "Target's cell marked: with auxiliary sequences, reduced", settings: {task: gscan/marked}}
