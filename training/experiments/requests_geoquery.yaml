# The default on the GeoQuery splits of Shaw et al. (2021).
pages: [../../docs/results.md]
seeds: [0]
columns:
  - name: standard
    settings:
      train_file: geoquery/anonymous/standard/train.tsv
      test_file: geoquery/anonymous/standard/test.tsv
  - name: template
    settings:
      train_file: geoquery/anonymous/template/train.tsv
      test_file: geoquery/anonymous/template/test.tsv
  - name: length
    settings:
      train_file: geoquery/anonymous/length/train.tsv
      test_file: geoquery/anonymous/length/test.tsv
  - name: TMCD
    settings:
      train_file: geoquery/anonymous/tmcd/train.tsv
      test_file: geoquery/anonymous/tmcd/test.tsv
rows:
  - {name: The default}
