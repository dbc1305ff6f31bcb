# What each part of anchor is worth. Each row takes one thing away.
pages: [../../docs/results.md]
settings: {preset: anchor}
columns:
  - {name: SNIPS, settings: {task: snips}}
  - name: GeoQuery length
    settings:
      train_file: geoquery/qiu/length/train.tsv
      test_file: geoquery/qiu/length/test.tsv
rows:
  - {name: anchor}
  - {name: no pretrained encoder, settings: {pretrained_encoder: none}}
  - {name: the encoder does not train, settings: {frozen_share: 1.0}}
  - {name: no swapped values, settings: {swap_share: 0.0}, only: [SNIPS]}
  - {name: no grafts, settings: {graft_share: 0.0}, only: [GeoQuery length]}
  - {name: no reward for using words, settings: {coverage_weight: 0.0}}
  - {name: no lexicon, settings: {lexicon_weight: 0.0}}
  - {name: a value's first word alone decides its slot, settings: {slot_weight: 0.0}, only: [SNIPS]}
