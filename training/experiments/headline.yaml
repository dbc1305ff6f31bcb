# The README's table. Its runs are those of main.yaml, tree_cogs.yaml and tree_geoquery.yaml.
pages: [../../README.md]
seeds: [0, 1, 2]
columns:
  - {name: SCAN add-jump, settings: {task: scan/addprim_jump, best_of: 1}}  # no dev set to choose on
  - {name: SCAN length, settings: {task: scan/length, best_of: 1}}
  - {name: SCAN MCD2, settings: {task: scan/mcd2}}
  - name: COGS
    settings:
      train_file: cogs_varfree/train.tsv
      test_file: cogs_varfree/gen.tsv
      case_column: 3
      tuned_on_tenth: true
  - name: GeoQuery standard
    settings:
      train_file: geoquery/anonymous/standard/train.tsv
      test_file: geoquery/anonymous/standard/test.tsv
      tuned_on_tenth: true
  - name: GeoQuery length
    settings:
      train_file: geoquery/anonymous/length/train.tsv
      test_file: geoquery/anonymous/length/test.tsv
      tuned_on_tenth: true
rows:
  - name: paper
    settings: {preset: paper}
    seeds: [0, 1, 2, 3, 4]
    only: &scan [SCAN add-jump, SCAN length, SCAN MCD2]
  - name: "Published: Jiang & Bansal"
    published: {SCAN add-jump: 98.3, SCAN length: 100, SCAN MCD2: 90.1}
  - {name: fast, settings: {preset: fast}, seeds: [0, 1, 2, 3, 4], only: *scan}
  - {name: tree, settings: {preset: tree}}
  - name: "Published: LANE; T5 with CSL; NQG-T5"
    published:
      SCAN add-jump: 100
      SCAN length: 100
      SCAN MCD2: 100
      COGS: 99.5
      GeoQuery standard: 92.9
      GeoQuery length: 52.2
