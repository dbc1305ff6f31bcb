# The default on the GeoQuery splits of Qiu et al. (2022). It is given no dev set.
pages: [../../docs/results.md]
seeds: [0, 1, 2]
columns:
  - name: template 1
    settings:
      train_file: geoquery/qiu/template_1/train.tsv
      test_file: geoquery/qiu/template_1/test.tsv
  - name: template 2
    settings:
      train_file: geoquery/qiu/template_2/train.tsv
      test_file: geoquery/qiu/template_2/test.tsv
  - name: template 3
    settings:
      train_file: geoquery/qiu/template_3/train.tsv
      test_file: geoquery/qiu/template_3/test.tsv
  - name: TMCD 1
    settings:
      train_file: geoquery/qiu/tmcd_1/train.tsv
      test_file: geoquery/qiu/tmcd_1/test.tsv
  - name: TMCD 2
    settings:
      train_file: geoquery/qiu/tmcd_2/train.tsv
      test_file: geoquery/qiu/tmcd_2/test.tsv
  - name: TMCD 3
    settings:
      train_file: geoquery/qiu/tmcd_3/train.tsv
      test_file: geoquery/qiu/tmcd_3/test.tsv
  - name: length
    settings:
      train_file: geoquery/qiu/length/train.tsv
      test_file: geoquery/qiu/length/test.tsv
rows:
  - {name: The default}
