# tree on GeoQuery with its names kept.
pages: [../../docs/results.md]
settings: {preset: tree}
seeds: [0, 1, 2]
columns:
  - name: standard
    settings:
      train_file: geoquery/named/standard/train.tsv
      test_file: geoquery/named/standard/test.tsv
  - name: template
    settings:
      train_file: geoquery/named/template/train.tsv
      test_file: geoquery/named/template/test.tsv
  - name: length
    settings:
      train_file: geoquery/named/length/train.tsv
      test_file: geoquery/named/length/test.tsv
  - name: TMCD
    settings:
      train_file: geoquery/named/tmcd/train.tsv
      test_file: geoquery/named/tmcd/test.tsv
rows:
  - {name: "tree, names kept"}
