# The rules with which prometheus-adapter gives Kubernetes what ../kubernetes/scaling.yaml asks for.
# In its Helm chart, this list is `rules.external`.
externalRules:
  # Each server reports the same figures, and each worker runs every queue, so the worst queue decides.
  - seriesQuery: '{__name__=~"backstop_workers_needed|backstop_oldest_job_seconds"}'
    resources:
      overrides:
        namespace: { resource: namespace }
    # A webhook's queue lags when its receiver is down, and a paused queue lags too. More workers would mend neither.
    metricsQuery: >-
      max(<<.Series>>{<<.LabelMatchers>>, queue!~"webhooks[.].*"}
      unless on (namespace, queue) backstop_queue_paused == 1)
