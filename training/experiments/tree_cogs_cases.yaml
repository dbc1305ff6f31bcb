# The runs of tree_cogs.yaml on COGS, by case.
pages: [../../docs/results.md]
settings: {preset: tree}
seeds: [0, 1, 2]
columns:
  - name: tree, on COGS
    settings: {task: cogs/varfree}
rows:
  - {name: active_to_passive, score: gen_case_active_to_passive_exact_match}
  - {name: cp_recursion, score: gen_case_cp_recursion_exact_match}
  - {name: do_dative_to_pp_dative, score: gen_case_do_dative_to_pp_dative_exact_match}
  - {name: obj_omitted_transitive_to_transitive, score: gen_case_obj_omitted_transitive_to_transitive_exact_match}
  - {name: obj_pp_to_subj_pp, score: gen_case_obj_pp_to_subj_pp_exact_match}
  - {name: obj_to_subj_common, score: gen_case_obj_to_subj_common_exact_match}
  - {name: obj_to_subj_proper, score: gen_case_obj_to_subj_proper_exact_match}
  - {name: only_seen_as_transitive_subj_as_unacc_subj, score: gen_case_only_seen_as_transitive_subj_as_unacc_subj_exact_match}
  - {name: only_seen_as_unacc_subj_as_obj_omitted_transitive_subj, score: gen_case_only_seen_as_unacc_subj_as_obj_omitted_transitive_subj_exact_match}
  - {name: only_seen_as_unacc_subj_as_unerg_subj, score: gen_case_only_seen_as_unacc_subj_as_unerg_subj_exact_match}
  - {name: passive_to_active, score: gen_case_passive_to_active_exact_match}
  - {name: pp_dative_to_do_dative, score: gen_case_pp_dative_to_do_dative_exact_match}
  - {name: pp_recursion, score: gen_case_pp_recursion_exact_match}
  - {name: prim_to_inf_arg, score: gen_case_prim_to_inf_arg_exact_match}
  - {name: prim_to_obj_common, score: gen_case_prim_to_obj_common_exact_match}
  - {name: prim_to_obj_proper, score: gen_case_prim_to_obj_proper_exact_match}
  - {name: prim_to_subj_common, score: gen_case_prim_to_subj_common_exact_match}
  - {name: prim_to_subj_proper, score: gen_case_prim_to_subj_proper_exact_match}
  - {name: subj_to_obj_common, score: gen_case_subj_to_obj_common_exact_match}
  - {name: subj_to_obj_proper, score: gen_case_subj_to_obj_proper_exact_match}
  - {name: unacc_to_transitive, score: gen_case_unacc_to_transitive_exact_match}
