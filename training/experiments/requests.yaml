# The default, with no preset named, on requests that people wrote.
pages: [../../docs/results.md]
seeds: [0, 1, 2]
columns:
  - {name: PIZZA, settings: {task: pizza}}
  - {name: SNIPS, settings: {task: snips}}
  - name: TOP reminder
    settings: {train_file: real/top/reminder/train.tsv, test_file: real/top/reminder/test.tsv}
  - name: TOP weather
    settings: {train_file: real/top/weather/train.tsv, test_file: real/top/weather/test.tsv}
  - name: Jobs640
    settings: {train_file: real/jobs/train.tsv, test_file: real/jobs/test.tsv}
  - name: NLMaps
    settings: {train_file: real/nlmaps/train.tsv, test_file: real/nlmaps/test.tsv}
rows:
  - {name: The default}
