# T5-small on SCAN, with the counters and without, for the same steps and batches.
pages: [../../docs/results.md]
settings: {model_name_or_path: google-t5/t5-small}
score: [test_exact_match, train_exact_match]
columns:
  - {name: MCD1, settings: {task: scan/mcd1}, seeds: [0, 1, 2]}
  - {name: length, settings: {task: scan/length}}
rows:
  - name: "pretrained-chain: three counters"
    settings: {preset: pretrained-chain}
  - name: "pretrained: no streams"
    settings: {preset: pretrained, aux: none, whole_tokens: true, max_steps: 200}
    seeds: [0]
