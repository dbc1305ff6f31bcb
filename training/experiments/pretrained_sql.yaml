# T5-small on GeoQuery's SQL, read as plain files.
pages: [../../docs/results.md]
settings: {train_file: geoquery/sql/train.tsv, validation_file: geoquery/sql/dev.tsv, test_file: geoquery/sql/test.tsv}
score: [test_exact_match, train_exact_match]
columns:
  - {name: GeoQuery SQL}
rows:
  - name: "pretrained: no streams, whole tokens"
    settings: {model_name_or_path: google-t5/t5-small, preset: pretrained, aux: none, whole_tokens: true}
