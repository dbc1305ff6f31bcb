# One attempt, on seeds that nothing was tuned or reported on before.
pages: [../../docs/results.md]
seeds: [5, 6, 7, 8, 9]
settings: {best_of: 1}
columns:
  - {name: add-jump, settings: {task: scan/addprim_jump}}
  - {name: MCD2, settings: {task: scan/mcd2}}
rows:
  - {name: "paper-tuned, one attempt", settings: {preset: paper-tuned}}
  - name: "Published: Jiang & Bansal, their best checkpoint"
    published: {add-jump: 98.3 ± 0.3, MCD2: 90.1 ± 6.5}
