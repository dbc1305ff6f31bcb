# tree on GeoQuery with its names masked, read as plain files.
pages: [../../docs/results.md]
settings: {preset: tree, tuned_on_tenth: true}
seeds: [0, 1, 2]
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
  - {name: tree}
  - name: "tree, with all-MiniLM-L6-v2"
    settings: {pretrained_encoder: sentence-transformers/all-MiniLM-L6-v2}
  - name: "tree, the templates' counts with no network and no tally"
    settings: {network_weight: 0.0, tally_weight: 0.0}
    seeds: [0]
  - name: "Published: CGPS"
    published: {standard: 62.1, template: 32.8, length: 9.3, TMCD: 32.3}
  - name: "Published: NQG, with BERT"
    published: {standard: 76.8, template: 61.9, length: 37.4, TMCD: 41.1}
  - name: "Published: T5-base"
    published: {standard: 92.9, template: 87.0, length: 39.1, TMCD: 54.3}
  - name: "Published: NQG-T5-base"
    published: {standard: 92.9, template: 88.8, length: 52.2, TMCD: 56.6}
