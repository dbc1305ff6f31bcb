# What each aid of our gSCAN model is worth.
pages: [../../docs/results.md]
settings: {task: gscan, preset: walker, test_size: 500}
columns:
  - {name: A, score: test_exact_match}
  - {name: B, score: visual_easier_exact_match}
  - {name: C, score: visual_exact_match}
  - {name: D, score: situational_1_exact_match}
  - {name: E, score: situational_2_exact_match}
  - {name: F, score: contextual_exact_match}
  - {name: G, score: adverb_1_exact_match}
  - {name: H, score: adverb_2_exact_match}
  - {name: H with a pull, score: adverb_2_case_pull_exact_match}
rows:
  - {name: no loss on the target's cell, settings: {loss_weights: {goal_cell: 0}}}
  - {name: no L1 penalty, settings: {sparsity: 0}}
  - {name: the offset by the compass, settings: {own_frame: false}}
  - {name: a sight of one cell, settings: {sight: 1}}
  - name: outer streams may change at any step, and their heads read the steps
    settings:
      hold_segments: false
      reads:
        move: [words, offset, line, move, repeats, steps]
        turn: [words, offset, turn, steps]
        repeats: [line, here, move, repeats, steps]
  - name: every head reads everything
    settings: {reads: {move: [], turn: [], repeats: [], steps: [], action: []}}
  - name: the action head reads the move, and does not quote it
    settings: {quote_outermost: false, reads: {action: [words, move, turn, steps]}}
  - {name: no bottleneck, settings: {state_noise: 0, state_penalty: 0}}
  - {name: rare words at their own rate, settings: {rare_word_boost: 0}}
