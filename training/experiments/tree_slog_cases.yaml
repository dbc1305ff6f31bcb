# The runs of tree_cogs.yaml on SLOG, by case.
pages: [../../docs/results.md]
settings: {preset: tree}
seeds: [0, 1, 2]
columns:
  - name: tree, on SLOG
    settings: {task: slog}
rows:
  - {name: center_embed_3, score: gen_case_center_embed_3_exact_match}
  - {name: center_embed_5-12, score: gen_case_center_embed_5-12_exact_match}
  - {name: CP_3, score: gen_case_CP_3_exact_match}
  - {name: CP_5-12, score: gen_case_CP_5-12_exact_match}
  - {name: PP_3, score: gen_case_PP_3_exact_match}
  - {name: PP_5-12, score: gen_case_PP_5-12_exact_match}
  - {name: PP_modif_iobj, score: gen_case_PP_modif_iobj_exact_match}
  - {name: PP_modif_subj, score: gen_case_PP_modif_subj_exact_match}
  - {name: Q_dobj_ditransV, score: gen_case_Q_dobj_ditransV_exact_match}
  - {name: Q_iobj_ditransV, score: gen_case_Q_iobj_ditransV_exact_match}
  - {name: Q_long_mv, score: gen_case_Q_long_mv_exact_match}
  - {name: Q_modified_NPs, score: gen_case_Q_modified_NPs_exact_match}
  - {name: Q_subj_active, score: gen_case_Q_subj_active_exact_match}
  - {name: Q_subj_passive, score: gen_case_Q_subj_passive_exact_match}
  - {name: RC_iobj_extracted, score: gen_case_RC_iobj_extracted_exact_match}
  - {name: RC_modif_iobj, score: gen_case_RC_modif_iobj_exact_match}
  - {name: RC_modif_subj, score: gen_case_RC_modif_subj_exact_match}
