# Does a longer schedule cure the paper's model? One attempt, on tuning seeds and dev rows.
pages: [../../docs/method.md]
seeds: [100, 101]
settings: {best_of: 1}
columns:
  - name: add-jump
    settings: {task: scan/addprim_jump}
    score: test_tuning_exact_match
  - name: MCD2, best checkpoint
    settings:
      task: scan/mcd2
      load_best_model_at_end: true
      eval_strategy: steps
      eval_steps: 500
      save_steps: 500
    score: eval_exact_match
rows:
  - {name: "paper, 5,000 steps", settings: {preset: paper}}
  - {name: "paper, 15,000 steps", settings: {preset: paper, max_steps: 15000}}
  - {name: "paper-tuned, 3,000 steps", settings: {preset: paper-tuned}}
  - name: "paper-tuned, 15,000 steps"
    settings: {preset: paper-tuned, max_steps: 15000}
    only: [add-jump]
