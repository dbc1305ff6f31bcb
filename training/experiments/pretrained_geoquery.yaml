# T5-small on GeoQuery's FunQL with names masked, read as plain files, with induced trees and without.
pages: [../../docs/results.md]
settings: {model_name_or_path: google-t5/t5-small, preset: pretrained}
score: [test_exact_match, train_exact_match]
columns:
  - name: length
    settings:
      train_file: geoquery/anonymous/length/train.tsv
      test_file: geoquery/anonymous/length/test.tsv
  - name: TMCD
    settings:
      train_file: geoquery/anonymous/tmcd/train.tsv
      test_file: geoquery/anonymous/tmcd/test.tsv
rows:
  - {name: "pretrained: no streams", settings: {aux: none}}
  - {name: "pretrained: induced trees", settings: {aux: trees}}
  - {name: "Published: T5-base (Shaw et al. 2021)", published: {length: 39.1, TMCD: 54.3}}
  - {name: "Published: NQG with T5-base (Shaw et al. 2021)", published: {length: 52.2, TMCD: 56.6}}
