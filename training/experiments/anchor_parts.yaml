# What each part of anchor is worth, on a set of names and on one of deeper programs.
pages: [../../docs/results.md]
settings: {preset: anchor}
columns:
  - {name: SNIPS, settings: {task: snips}}
  - name: GeoQuery length
    settings:
      train_file: geoquery/qiu/length/train.tsv
      test_file: geoquery/qiu/length/test.tsv
rows:
  - {name: All of it}
  - {name: No pretrained encoder, settings: {pretrained_encoder: none}}
  - {name: A frozen encoder, settings: {frozen_share: 1.0}, only: [SNIPS]}
  - {name: No swapped values, settings: {swap_share: 0.0}, only: [SNIPS]}
  - {name: No grafts, settings: {graft_share: 0.0}, only: [GeoQuery length]}
  - {name: No reward for using words, settings: {coverage_weight: 0.0}}
  - {name: No lexicon, settings: {lexicon_weight: 0.0}, only: [GeoQuery length]}
  - {name: No say of a value's later words, settings: {slot_weight: 0.0}, only: [SNIPS]}
