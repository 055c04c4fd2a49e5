# Copy this to hookmedic.yaml. Asana's own keys are described in docs/asana.md, the others in docs/config.md.

database: hookmedic.db   # it holds the journal of events, so it must outlive an outage
schedule: "@every 1m"

sources:
  - name: work
    provider: asana
    workspace: "1200000000000012"
    # The token that made the hooks. Another user, app or personal token cannot see them.
    token: ${ASANA_TOKEN}
    rate_limit: 1500   # requests a minute on a paid plan; the default is the free plan's 150
    hooks:
      - name: launch
        url: https://app.example.com/webhooks/asana/launch
        resource: "1200000000000034"   # a project
        # What the receiver got in the handshake. A hook that hookmedic re-creates brings its own.
        secret: ${ASANA_HOOK_SECRET}
        filters:
          - {resource_type: task, action: added}
          - {resource_type: task, action: changed, fields: [completed, assignee]}
          - {resource_type: story, resource_subtype: comment_added}

alerts:
  - slack: {webhook_url: "${SLACK_WEBHOOK_URL}"}
