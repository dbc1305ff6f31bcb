# What the grafts and the tally are worth. The tally acts only where words come in any order.
pages: [../../docs/results.md]
settings: {preset: tree, tuned_on_tenth: true}
seeds: [0]
columns:
  - name: GeoQuery standard
    settings:
      train_file: geoquery/anonymous/standard/train.tsv
      test_file: geoquery/anonymous/standard/test.tsv
  - name: GeoQuery TMCD
    settings:
      train_file: geoquery/anonymous/tmcd/train.tsv
      test_file: geoquery/anonymous/tmcd/test.tsv
rows:
  - {name: All of it}
  - {name: No grafts, settings: {grafts: false}}
  - {name: No tally, settings: {tally_weight: 0.0}}
