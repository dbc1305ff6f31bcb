# What copying unseen words costs or gains on GeoQuery's SQL, read as plain files.
pages: [../../docs/results.md]
settings: {train_file: geoquery/sql/train.tsv, validation_file: geoquery/sql/dev.tsv, test_file: geoquery/sql/test.tsv}
seeds: [0, 1]
columns:
  - {name: Dev, score: eval_exact_match}
  - {name: Test}
rows:
  - {name: cogs, settings: {preset: cogs}}
  - {name: pointer, settings: {preset: pointer}}
