# Prometheus alert rules for queuebridge. The thresholds are starting points.
groups:
  - name: queuebridge
    rules:
      - alert: QueuebridgeUnavailable
        expr: up{job="queuebridge"} == 0 or queuebridge_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or cannot reach its store."

      - alert: QueuebridgeSlowCommits
        expr: histogram_quantile(0.99, sum by (instance, le) (rate(queuebridge_commit_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The slowest commits of {{ $labels.instance }} take {{ $value | humanizeDuration }}. Every request waits for one."

      - alert: QueuebridgeStoreGrowing
        expr: delta(queuebridge_store_disk_bytes[1h]) > 1024 ^ 3
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} grows by {{ $value | humanize1024 }}B an hour. Look for a backlog."

      - alert: QueuebridgeOldMessages
        expr: max by (account, region, queue) (queuebridge_queue_oldest_message_age_seconds) > 3600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A message has been in {{ $labels.queue }} for {{ $value | humanizeDuration }}."

      - alert: QueuebridgeUndeliveredEvents
        expr: sum(queuebridge_undelivered_events) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} events reached neither their target nor a dead-letter queue. Run queuebridge undelivered list."

      - alert: QueuebridgeUndeliveredEventsExpired
        expr: sum(increase(queuebridge_undelivered_expired_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: Undelivered events were not redriven within 14 days, and are gone.

      - alert: QueuebridgeDeadLetters
        expr: sum by (account, region, bus, rule) (increase(queuebridge_rule_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The rule {{ $labels.rule }} is sending events to its dead-letter queue."

      - alert: QueuebridgeDeadLetterQueueRefuses
        expr: sum by (account, region, bus, rule) (increase(queuebridge_rule_dead_letters_refused_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The dead-letter queue of the rule {{ $labels.rule }} refuses events. Check that it exists, and its policy."

      - alert: QueuebridgeRuleFailing
        expr: |
          sum by (account, region, bus, rule) (rate(queuebridge_rule_failed_attempts_total[10m]))
            / sum by (account, region, bus, rule) (rate(queuebridge_rule_attempts_total[10m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the attempts of the rule {{ $labels.rule }} fail."

      - alert: QueuebridgeScheduleFailing
        expr: sum by (account, region, schedule_group) (increase(queuebridge_schedule_group_given_up_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A schedule of the group {{ $labels.schedule_group }} did not reach its target."

      - alert: QueuebridgePipeFailing
        expr: |
          sum by (account, region, pipe) (rate(queuebridge_pipe_failed_total[10m]))
            > sum by (account, region, pipe) (rate(queuebridge_pipe_delivered_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Most messages of the pipe {{ $labels.pipe }} fail."

      - alert: QueuebridgeMappingFailing
        expr: |
          sum by (account, region, mapping) (rate(queuebridge_mapping_failed_total[10m]))
            > sum by (account, region, mapping) (rate(queuebridge_mapping_delivered_total[10m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Most messages of the event source mapping {{ $labels.mapping }} fail."
