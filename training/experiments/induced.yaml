# fast with no labeller. Cells are the model's score / that of the induced rules alone.
pages: [../../docs/results.md]
settings: {preset: fast, aux: induce}
seeds: [0, 1, 2]
score: [test_exact_match, rules_test_exact_match]
columns:
  - name: add-jump
    settings:
      train_file: scan/add_prim_split/tasks_train_addprim_jump.txt
      test_file: scan/add_prim_split/tasks_test_addprim_jump.txt
  - name: length
    settings:
      train_file: scan/length_split/tasks_train_length.txt
      test_file: scan/length_split/tasks_test_length.txt
  # The MCD files are lists of line numbers, so these pairs come through the task.
  - {name: MCD1, settings: {task: scan/mcd1}}
  - {name: MCD2, settings: {task: scan/mcd2}}
  - {name: MCD3, settings: {task: scan/mcd3}}
  - {name: Colors, settings: {train_file: colors/train.txt, test_file: colors/test.txt}}
rows:
  - {name: "fast, induced streams"}
