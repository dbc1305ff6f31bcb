# The default on GeoQuery: the splits of Shaw et al. (2021), then the first of each kind by Qiu et
# al. (2022). It is given no dev set.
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
  - name: Qiu's template
    settings:
      train_file: geoquery/qiu/template_1/train.tsv
      test_file: geoquery/qiu/template_1/test.tsv
  - name: Qiu's length
    settings:
      train_file: geoquery/qiu/length/train.tsv
      test_file: geoquery/qiu/length/test.tsv
  - name: Qiu's TMCD
    settings:
      train_file: geoquery/qiu/tmcd_1/train.tsv
      test_file: geoquery/qiu/tmcd_1/test.tsv
rows:
  - {name: The default}
