# Each alert has an entry of its own name in docs/runbook.md.
# `deployment` is a target label that keeps several apart. With only one, it may be left out.
# A process that dies takes its series with it, so some rules ask what was there in the last day.
groups:
  - name: samehand
    rules:
      # These two repeat what the service says. They look back, so a fault that flaps fires too.
      - alert: SamehandNotDetecting
        expr: max by (deployment, reason) (max_over_time(samehand_detection_problem[2m])) == 2
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Nothing can alert: {{ $labels.reason }}."
          runbook: docs/runbook.md#samehandnotdetecting

      - alert: SamehandDegraded
        expr: max by (deployment, reason) (max_over_time(samehand_detection_problem[2m])) == 1
        for: 20m
        labels: { severity: warning }
        annotations:
          summary: "Less is detected than was asked: {{ $labels.reason }}."
          runbook: docs/runbook.md#samehanddegraded

      - alert: SamehandFeedSilent
        expr: >
          max by (deployment, source) (max_over_time(samehand_source_records_total[1d]))
          unless sum by (deployment, source) (increase(samehand_source_records_total[5m])) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Nothing has come from {{ $labels.source }} for ten minutes."
          runbook: docs/runbook.md#samehandfeedsilent

      - alert: SamehandLagGrowing
        expr: samehand_lag_seconds > 60 and delta(samehand_lag_seconds[10m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Posts wait over a minute for {{ $labels.instance }}, and ever longer."
          runbook: docs/runbook.md#samehandlaggrowing

      - alert: SamehandPostsLost
        expr: sum by (deployment) (increase(samehand_batches_lost_total[1h])) > 0
        labels: { severity: critical }
        annotations:
          summary: Kafka dropped posts before a worker had read them.
          runbook: docs/runbook.md#samehandpostslost

      - alert: SamehandWorkerDown
        expr: >
          count by (deployment) (samehand_partitions)
          < max_over_time((count by (deployment) (samehand_partitions))[1h:1m])
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Fewer workers are running than in the last hour.
          runbook: docs/runbook.md#samehandworkerdown

      - alert: SamehandNotScoring
        expr: >
          max by (deployment) (max_over_time(samehand_partitions[1d]))
          unless sum by (deployment) (samehand_partitions) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No worker is scoring posts.
          runbook: docs/runbook.md#samehandnotscoring

      - alert: SamehandWorkersDisagree
        # The ledger never stands still, so a worker need only be where the others were a while ago.
        expr: >
          min by (deployment) (samehand_ledger_position)
          < max by (deployment) (samehand_ledger_position offset 2m)
          or min by (deployment) (samehand_watched_authors)
          != max by (deployment) (samehand_watched_authors)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A worker is behind on the watchlist, verdicts or erasures.
          runbook: docs/runbook.md#samehandworkersdisagree

      - alert: SamehandTooManyAlerts
        expr: >
          sum by (deployment) (increase(samehand_alerts_total{kind="style"}[6h]))
          > 20 + 10 * sum by (deployment) (increase(samehand_expected_false_alerts_total[6h]))
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: There are over ten times as many alerts as chance would give.
          runbook: docs/runbook.md#samehandtoomanyalerts

      - alert: SamehandDeadLetters
        expr: >
          sum by (deployment, source) (increase(samehand_dead_letters_total[15m]))
          > 0.001 * sum by (deployment, source) (increase(samehand_source_records_total[15m]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over one record in a thousand from {{ $labels.source }} cannot be read."
          runbook: docs/runbook.md#samehanddeadletters

      - alert: SamehandSinkFailing
        # The second part is for a sink that takes some messages and keeps refusing others.
        expr: >
          (
            max by (deployment, sink) (max_over_time(samehand_sink_up[1d]))
            unless max by (deployment, sink) (samehand_sink_up) == 1
          ) or (
            sum by (deployment, sink) (increase(samehand_sink_failures_total[10m])) > 0
            and sum by (deployment, sink) (samehand_sink_queued) > 0
          )
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "Alerts are not reaching the sink {{ $labels.sink }}."
          runbook: docs/runbook.md#samehandsinkfailing

      - alert: SamehandEntriesExpiring
        expr: max by (deployment) (samehand_authors_expiring) > 0
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "Watch entries about to expire: {{ $value }}."
          runbook: docs/runbook.md#samehandentriesexpiring
