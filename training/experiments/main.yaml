# Tables 2 and 8 of Jiang & Bansal (2021): exact match on the official test sets.
pages: [../../docs/results.md]
columns:
  - {name: add-jump, settings: {task: scan/addprim_jump, best_of: 1}}  # no dev set to choose on
  - {name: length, settings: {task: scan/length, best_of: 1}}
  - {name: MCD1, settings: {task: scan/mcd1}}
  - {name: MCD2, settings: {task: scan/mcd2}}
  - {name: MCD3, settings: {task: scan/mcd3}}
rows:
  - name: "paper: their model and labels, at CPU size"
    settings: {preset: paper}
    seeds: [0, 1, 2, 3, 4]
  - name: "paper: dev score of the first attempt"
    settings: {preset: paper}
    score: eval_first_attempt_exact_match
    seeds: [0, 1, 2, 3, 4]
    only: [MCD1, MCD2, MCD3]
  - name: "Published: Jiang & Bansal, 16 GPU-hours a run"
    published:
      {add-jump: 98.3 ± 0.3, length: 100, MCD1: 99.9 ± 0.2, MCD2: 90.1 ± 6.5, MCD3: 98.2 ± 3.2}
  - name: "fast: our variant, the same labels as three streams, word classes"
    settings: {preset: fast}
    seeds: [0, 1, 2, 3, 4]
  - name: "Published: LANE, no auxiliary labels"
    published: {add-jump: 100, length: 100, MCD1: 100, MCD2: 100, MCD3: 100}
  - name: "baseline: paper with no auxiliary labels"
    settings: {preset: baseline}
    score: [test_exact_match, train_exact_match]
  - name: baseline, three seeds
    settings: {preset: baseline}
    score: [test_exact_match, train_exact_match]
    seeds: [0, 1, 2]
    only: [add-jump]
  - name: baseline, five further seeds
    settings: {preset: baseline}
    score: [test_exact_match, train_exact_match]
    seeds: [3, 4, 5, 6, 7]
    only: [add-jump]
  - name: "Published: CGPS-Transformer baseline"
    published: {add-jump: 95.8, length: 0.0, MCD1: 7.7, MCD2: 3.3, MCD3: 6.1}
  - name: "transformer: a stock T5, no auxiliary labels"
    settings: {preset: transformer}
    score: [test_exact_match, train_exact_match]
  - name: "Published: Transformer"
    published: {add-jump: 1.0, length: 0.0, MCD1: 0.4, MCD2: 1.6, MCD3: 0.8}
