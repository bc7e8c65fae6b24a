paths:
  .github/workflows/reusable-*.yml:
    ignore:
      # GitHub's `job` context has these two, which actionlint 1.7.12 does not know.
      - property "workflow_(repository|sha)" is not defined in object type \{check_run_id
