# One attempt, on seeds that nothing was tuned or reported on before.
pages: [../../docs/results.md]
seeds: [5, 6, 7, 8, 9]
settings: {best_of: 1}
columns:
  - {name: add-jump, settings: {task: scan/addprim_jump}}
  - {name: length, settings: {task: scan/length}, seeds: [5, 6, 7]}
  - {name: MCD1, settings: {task: scan/mcd1}, seeds: [5, 6, 7]}
  - {name: MCD2, settings: {task: scan/mcd2}}
  - {name: MCD3, settings: {task: scan/mcd3}, seeds: [5, 6, 7]}
rows:
  - {name: "paper-tuned, one attempt", settings: {preset: paper-tuned}}
  - name: "Published: Jiang & Bansal, their best checkpoint"
    published:
      {add-jump: 98.3 ± 0.3, length: 100, MCD1: 99.9 ± 0.2, MCD2: 90.1 ± 6.5, MCD3: 98.2 ± 3.2}
