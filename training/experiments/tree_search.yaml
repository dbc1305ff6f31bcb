# What each part of a tree's score is worth. The last two act only where words come in any order.
pages: [../../docs/results.md]
settings: {preset: tree, tuned_on_tenth: true}
seeds: [0]
columns:
  - name: COGS
    settings: {train_file: cogs_varfree/train.tsv, test_file: cogs_varfree/gen.tsv, case_column: 3}
  - name: GeoQuery template
    settings:
      train_file: geoquery/anonymous/template/train.tsv
      test_file: geoquery/anonymous/template/test.tsv
  - name: GeoQuery TMCD
    settings:
      train_file: geoquery/anonymous/tmcd/train.tsv
      test_file: geoquery/anonymous/tmcd/test.tsv
rows:
  - {name: All of it}
  - {name: A word skips for free, settings: {skip_cost: 0.0}}
  - {name: Any template fills any hole, settings: {link_prior: 0.0}}
  - {name: The network chooses no hole's word, settings: {link_weight: 0.0}}
  - {name: Links cross for free, settings: {crossing_cost: 0.0}}
  - {name: No tally, settings: {tally_weight: 0.0}}
