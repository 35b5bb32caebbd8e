rule_files: [overdue_jobs.yaml]
tests:
  - name: fires when five jobs stay overdue
    checks:
      - tables: {jobs_overdue: {count: 4, oldest: 20m}}
        pending: []
      - tables: {jobs_overdue: {count: 5, oldest: 35m}}
        pending: jobs_overdue
      - tables: {jobs_overdue: {count: 5, oldest: 50m}}
        firing: {rule: jobs_overdue, summary: "5 scheduled jobs are overdue, the worst by 50m"}
      - tables: {jobs_overdue: []}
