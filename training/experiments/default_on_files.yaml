# The default on generated benchmarks, given as a user's files, so that it must choose a model.
pages: [../../docs/results.md]
columns:
  - name: SCAN add-jump
    settings:
      train_file: scan/add_prim_split/tasks_train_addprim_jump.txt
      test_file: scan/add_prim_split/tasks_test_addprim_jump.txt
  - name: SCAN length
    settings:
      train_file: scan/length_split/tasks_train_length.txt
      test_file: scan/length_split/tasks_test_length.txt
  - name: COGS
    settings: {train_file: cogs_varfree/train.tsv, test_file: cogs_varfree/gen.tsv}
rows:
  - {name: The default}
