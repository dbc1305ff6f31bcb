# What each part of the design of `fast` is worth.
pages: [../../docs/results.md]
settings: {preset: fast}
seeds: [0]
columns:
  - {name: add-jump, settings: {task: scan/addprim_jump}}
  - {name: around-right, settings: {task: scan/template_around_right}}
  - {name: MCD3, settings: {task: scan/mcd3}}
rows:
  - {name: fast, seeds: [0, 1, 2]}
  - name: word classes, but no token classes
    settings: {token_classes: false, max_restarts: 0}
    seeds: [0, 1, 2]
  - name: neither kind of class
    settings: {word_classes: false, max_restarts: 0}
    seeds: [0, 1, 2]
  - name: 32 position buckets in place of 3
    settings: {position_buckets: 32, max_restarts: 0}
    seeds: [0, 1, 2]
  - name: no bottleneck on the counters
    settings: {state_noise: 0, state_penalty: 0, max_restarts: 0}
  - name: no bottleneck on the words
    settings: {embedding_noise: 0, embedding_penalty: 0, max_restarts: 0}
  - name: two attention heads
    settings: {num_attention_heads: 2, max_restarts: 0}
