# Table 6 of Jiang & Bansal (2021): the inputs of the AuxSeq1 head. Cells are actions / AuxSeq1.
pages: [../../docs/method.md]
settings: {preset: paper, max_steps: 3000, task: scan/mcd3}
score: [eval_exact_match, eval_aux_seq1_exact_match]
columns:
  - {name: L1-Int}
  - {name: L1-Out, settings: {heads: {seq1: {query: L1-Out}}}}
  - {name: L2-Out, settings: {heads: {seq1: {query: L2-Out}}}}
rows:
  - {name: "paper, key f, value c", seeds: [0, 1, 2]}
  - {name: the same with no weight decay, settings: {weight_decay: 0}, only: [L1-Int, L2-Out]}
  - name: the same with no weight decay, at the paper's width
    settings: {weight_decay: 0, hidden_size: 128, intermediate_size: 256}
    only: [L1-Int, L2-Out]
  - name: Published, key f, value c
    published: {L1-Int: 100 / 100, L1-Out: 99.7 / 99.7, L2-Out: 51.4 / 51.4}
  - {name: "paper, key f, value f", settings: {heads: {seq1: {value: f}}}}
  - name: Published, key f, value f
    published: {L1-Int: 52.9 / 47.0, L1-Out: 99.3 / 99.3, L2-Out: 57.1 / 57.1}
  - {name: "paper, key c, value c", settings: {heads: {seq1: {key: c}}}}
  - name: Published, key c, value c
    published: {L1-Int: 100 / 100, L1-Out: 90.1 / 90.1, L2-Out: 31.7 / 31.6}
  - {name: "paper, key c, value p", settings: {heads: {seq1: {key: c, value: p}}}}
  - name: Published, key c, value p
    published: {L1-Int: 99.6 / 99.6, L1-Out: 98.4 / 98.4, L2-Out: 40.6 / 40.7}
