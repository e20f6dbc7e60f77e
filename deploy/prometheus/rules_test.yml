# promtool test rules deploy/prometheus/rules_test.yml
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a service that is blind, on and off too, or degraded, but not one that is starting
    interval: 1m
    input_series:
      - { series: 'samehand_detection_problem{instance="1", reason="nobody_watched"}', values: 2x30 0x10 }
      - { series: 'samehand_detection_problem{instance="2", reason="nobody_watched"}', values: 2x30 0x10 }
      - { series: 'samehand_detection_problem{reason="source_disconnected"}', values: 2 0 2 0 2 0 2 0 2 0 2 0 2 0x30 }
      - { series: 'samehand_detection_problem{reason="authors_not_ready"}', values: 2x3 0x40 }
      - { series: 'samehand_detection_problem{reason="rate_capped"}', values: 1x30 0x10 }
    alert_rule_test:
      - { alertname: SamehandNotDetecting, eval_time: 8m, exp_alerts: [] }
      - alertname: SamehandNotDetecting
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, reason: nobody_watched }
            exp_annotations:
              summary: "Nothing can alert: nobody_watched."
              runbook: docs/runbook.md#samehandnotdetecting
          - exp_labels: { severity: critical, reason: source_disconnected }
            exp_annotations:
              summary: "Nothing can alert: source_disconnected."
              runbook: docs/runbook.md#samehandnotdetecting
      - alertname: SamehandDegraded
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: warning, reason: rate_capped }
            exp_annotations:
              summary: "Less is detected than was asked: rate_capped."
              runbook: docs/runbook.md#samehanddegraded
      - { alertname: SamehandNotDetecting, eval_time: 35m, exp_alerts: [] }
      - { alertname: SamehandDegraded, eval_time: 35m, exp_alerts: [] }

  - name: a feed that stalls or whose connector dies, but not a slow one
    interval: 1m
    input_series:
      - { series: 'samehand_source_records_total{source="stalled"}', values: 0+100x10 1000x30 }
      - { series: 'samehand_source_records_total{source="dead"}', values: 0+100x10 stale }
      - { series: 'samehand_source_records_total{source="slow"}', values: 0+1x40 }
    alert_rule_test:
      - { alertname: SamehandFeedSilent, eval_time: 15m, exp_alerts: [] }
      - alertname: SamehandFeedSilent
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, source: stalled }
            exp_annotations:
              summary: "Nothing has come from stalled for ten minutes."
              runbook: docs/runbook.md#samehandfeedsilent
          - exp_labels: { severity: critical, source: dead }
            exp_annotations:
              summary: "Nothing has come from dead for ten minutes."
              runbook: docs/runbook.md#samehandfeedsilent

  - name: lag that grows, but not lag that shrinks or is small
    interval: 1m
    input_series:
      - { series: 'samehand_lag_seconds{instance="behind"}', values: 0+30x30 }
      - { series: 'samehand_lag_seconds{instance="catching-up"}', values: 9000-100x30 }
      - { series: 'samehand_lag_seconds{instance="well"}', values: 0+1x30 }
    alert_rule_test:
      - { alertname: SamehandLagGrowing, eval_time: 8m, exp_alerts: [] }
      - alertname: SamehandLagGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, instance: behind }
            exp_annotations:
              summary: "Posts wait over a minute for behind, and ever longer."
              runbook: docs/runbook.md#samehandlaggrowing

  - name: lost posts
    interval: 1m
    input_series:
      - { series: 'samehand_batches_lost_total{deployment="a"}', values: 0x10 4x10 }
    alert_rule_test:
      - { alertname: SamehandPostsLost, eval_time: 9m, exp_alerts: [] }
      - alertname: SamehandPostsLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: { severity: critical, deployment: a }
            exp_annotations:
              summary: "Kafka dropped posts before a worker had read them."
              runbook: docs/runbook.md#samehandpostslost

  - name: a worker that dies, but not one that is replaced
    interval: 1m
    input_series:
      - { series: 'samehand_partitions{deployment="a", instance="1"}', values: 4x10 8x20 }
      - { series: 'samehand_partitions{deployment="a", instance="2"}', values: 4x10 stale }
      - { series: 'samehand_partitions{deployment="b", instance="old"}', values: 8x10 stale }
      - { series: 'samehand_partitions{deployment="b", instance="new"}', values: _x12 8x20 }
    alert_rule_test:
      - { alertname: SamehandWorkerDown, eval_time: 12m, exp_alerts: [] }
      - alertname: SamehandWorkerDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, deployment: a }
            exp_annotations:
              summary: "Fewer workers are running than in the last hour."
              runbook: docs/runbook.md#samehandworkerdown
      - { alertname: SamehandNotScoring, eval_time: 20m, exp_alerts: [] }

  - name: no worker, or none with a partition
    interval: 1m
    input_series:
      - { series: 'samehand_partitions{deployment="a"}', values: 8x10 stale }
      - { series: 'samehand_partitions{deployment="b"}', values: 0x30 }
    alert_rule_test:
      - { alertname: SamehandNotScoring, eval_time: 3m, exp_alerts: [] }
      - alertname: SamehandNotScoring
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: critical, deployment: a }
            exp_annotations:
              summary: "No worker is scoring posts."
              runbook: docs/runbook.md#samehandnotscoring
          - exp_labels: { severity: critical, deployment: b }
            exp_annotations:
              summary: "No worker is scoring posts."
              runbook: docs/runbook.md#samehandnotscoring

  - name: a worker stuck in the ledger or with another watchlist, but not one a moment behind
    interval: 1m
    input_series:
      - { series: 'samehand_ledger_position{deployment="a", instance="1"}', values: 0+50x30 }
      - { series: 'samehand_ledger_position{deployment="a", instance="2"}', values: 0+50x10 500x20 }
      - { series: 'samehand_watched_authors{deployment="b", instance="1"}', values: 5x30 }
      - { series: 'samehand_watched_authors{deployment="b", instance="2"}', values: 5x10 4x20 }
      - { series: 'samehand_ledger_position{deployment="c", instance="1"}', values: 20+50x30 }
      - { series: 'samehand_ledger_position{deployment="c", instance="2"}', values: 0+50x30 }
    alert_rule_test:
      - { alertname: SamehandWorkersDisagree, eval_time: 12m, exp_alerts: [] }
      - alertname: SamehandWorkersDisagree
        eval_time: 25m
        exp_alerts:
          - exp_labels: { severity: critical, deployment: a }
            exp_annotations:
              summary: "A worker is behind on the watchlist, verdicts or erasures."
              runbook: docs/runbook.md#samehandworkersdisagree
          - exp_labels: { severity: critical, deployment: b }
            exp_annotations:
              summary: "A worker is behind on the watchlist, verdicts or erasures."
              runbook: docs/runbook.md#samehandworkersdisagree

  - name: a flood of style alerts, but not of copies, nor as many as expected
    interval: 1m
    input_series:
      - { series: 'samehand_alerts_total{deployment="a", kind="style"}', values: 0+2x60 }
      - { series: 'samehand_expected_false_alerts_total{deployment="a"}', values: 0+0.01x60 }
      - { series: 'samehand_alerts_total{deployment="b", kind="copy"}', values: 0+2x60 }
      - { series: 'samehand_expected_false_alerts_total{deployment="b"}', values: 0+0.01x60 }
      - { series: 'samehand_alerts_total{deployment="c", kind="style"}', values: 0+2x60 }
      - { series: 'samehand_expected_false_alerts_total{deployment="c"}', values: 0+1x60 }
    alert_rule_test:
      - { alertname: SamehandTooManyAlerts, eval_time: 10m, exp_alerts: [] }
      - alertname: SamehandTooManyAlerts
        eval_time: 50m
        exp_alerts:
          - exp_labels: { severity: warning, deployment: a }
            exp_annotations:
              summary: "There are over ten times as many alerts as chance would give."
              runbook: docs/runbook.md#samehandtoomanyalerts

  - name: unreadable input, but not a stray record in a large feed
    interval: 1m
    input_series:
      - { series: 'samehand_dead_letters_total{source="broken"}', values: 0+10x30 }
      - { series: 'samehand_source_records_total{source="broken"}', values: 0x30 }
      - { series: 'samehand_dead_letters_total{source="large"}', values: 0x10 1x20 }
      - { series: 'samehand_source_records_total{source="large"}', values: 0+3000x30 }
    alert_rule_test:
      - { alertname: SamehandDeadLetters, eval_time: 3m, exp_alerts: [] }
      - alertname: SamehandDeadLetters
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: warning, source: broken }
            exp_annotations:
              summary: "Over one record in a thousand from broken cannot be read."
              runbook: docs/runbook.md#samehanddeadletters

  - name: a sink that is down, gone with its console or refusing some, but not one that recovered
    interval: 1m
    input_series:
      - { series: 'samehand_sink_up{sink="down"}', values: 1x5 0x30 }
      - { series: 'samehand_sink_up{sink="gone"}', values: 1x5 stale }
      - { series: 'samehand_sink_up{sink="fussy"}', values: 1x40 }
      - { series: 'samehand_sink_failures_total{sink="fussy"}', values: 0x5 1+1x30 }
      - { series: 'samehand_sink_queued{sink="fussy"}', values: 0x5 1x30 }
      - { series: 'samehand_sink_up{sink="recovered"}', values: 1x5 0x2 1x30 }
      - { series: 'samehand_sink_failures_total{sink="recovered"}', values: 0x5 6x30 }
      - { series: 'samehand_sink_queued{sink="recovered"}', values: 0x5 3x2 0x30 }
    alert_rule_test:
      - { alertname: SamehandSinkFailing, eval_time: 10m, exp_alerts: [] }
      - alertname: SamehandSinkFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: critical, sink: down }
            exp_annotations:
              summary: "Alerts are not reaching the sink down."
              runbook: docs/runbook.md#samehandsinkfailing
          - exp_labels: { severity: critical, sink: gone }
            exp_annotations:
              summary: "Alerts are not reaching the sink gone."
              runbook: docs/runbook.md#samehandsinkfailing
          - exp_labels: { severity: critical, sink: fussy }
            exp_annotations:
              summary: "Alerts are not reaching the sink fussy."
              runbook: docs/runbook.md#samehandsinkfailing

  - name: entries about to expire, until they are renewed
    interval: 1m
    input_series:
      - { series: 'samehand_authors_expiring{deployment="a", instance="1"}', values: 2x20 0x10 }
      - { series: 'samehand_authors_expiring{deployment="a", instance="2"}', values: 2x20 0x10 }
    alert_rule_test:
      - alertname: SamehandEntriesExpiring
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: info, deployment: a }
            exp_annotations:
              summary: "Watch entries about to expire: 2."
              runbook: docs/runbook.md#samehandentriesexpiring
      - { alertname: SamehandEntriesExpiring, eval_time: 25m, exp_alerts: [] }
