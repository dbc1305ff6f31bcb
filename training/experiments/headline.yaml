# The README's table. Its runs are those of main.yaml, tree_scan.yaml, tree_cogs.yaml and requests.yaml.
pages: [../../README.md]
seeds: [0, 1, 2]
columns:
  - {name: SCAN add-jump, settings: {task: scan/addprim_jump, best_of: 1}}  # no dev set to choose on
  - {name: SCAN length, settings: {task: scan/length, best_of: 1}}
  - {name: SCAN MCD2, settings: {task: scan/mcd2}}
  - {name: "COGS, variable-free", settings: {task: cogs/varfree}, score: gen_exact_match}
  - {name: PIZZA, settings: {task: pizza}}
  - {name: SNIPS, settings: {task: snips}}
rows:
  - name: paper
    settings: {preset: paper}
    seeds: [0, 1, 2, 3, 4]
    only: &scan [SCAN add-jump, SCAN length, SCAN MCD2]
  - {name: fast, settings: {preset: fast}, seeds: [0, 1, 2, 3, 4], only: *scan}
  - name: tree
    settings: {preset: tree}
    only: [SCAN add-jump, SCAN length, SCAN MCD2, "COGS, variable-free"]
  - {name: "anchor, as the default", only: [PIZZA, SNIPS]}
  - name: "Published: Jiang & Bansal"
    published: {SCAN add-jump: 98.3, SCAN length: 100, SCAN MCD2: 90.1}
  - name: "Published: LANE"
    published: {SCAN add-jump: 100, SCAN length: 100, SCAN MCD2: 100}
  - {name: "Published: T5 with CSL", published: {"COGS, variable-free": 99.5}}
