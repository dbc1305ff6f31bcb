# Do the labels, or the word classes, give SCAN away? The paper's decoder gets them too.
pages: [../../docs/results.md]
seeds: [0]
columns:
  - {name: MCD2 / fit, settings: {task: scan/mcd2}, score: [test_exact_match, train_exact_match]}
rows:
  - {name: fast, settings: {preset: fast}, seeds: [0, 1, 2, 3, 4]}
  - name: paper, with the three streams and word classes of fast
    settings:
      preset: paper
      stream_set: counters
      word_classes: true
      # The steps take the place of AuxSeq2.
      heads: {steps: {query: L2-Out, key: c, value: p}}
      loss_weights: {steps: 0.5}
  - {name: paper, settings: {preset: paper}, seeds: [0, 1, 2, 3, 4]}
  - name: baseline, with plain position as a stream
    settings: {preset: baseline, aux: task, max_steps: 1800, stream_set: position}
  - {name: baseline, settings: {preset: baseline}}
