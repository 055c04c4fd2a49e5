# Copy this to hookmedic.yaml. The keys are described in docs/config.md and docs/patreon.md.

database: hookmedic.db   # beside this file; or postgres://user:password@host/name
schedule: "@every 1m"

sources:
  - name: fans
    provider: patreon
    campaign: "56"
    # A token of the API client that made the hooks. Another client cannot see them.
    token: ${PATREON_TOKEN}
    # Or hand over a refresh token that nothing else uses, as each works only once:
    # refresh_token: ${PATREON_REFRESH_TOKEN}
    # client_id: ${PATREON_CLIENT_ID}
    # client_secret: ${PATREON_CLIENT_SECRET}
    snapshots: 1h   # or off, which keeps no members' data and recovers less
    hooks:
      - name: access
        url: https://app.example.com/webhooks/patreon
        events: [members:create, members:update, members:delete, members:pledge:create, members:pledge:update, members:pledge:delete]

      - name: blog
        url: https://blog.example.com/patreon
        events: [posts:publish, posts:update, posts:delete]
        duplicates: ok   # it fetches the post again by its id, so a repeat does no harm

alerts:
  - slack: {webhook_url: "${SLACK_WEBHOOK_URL}"}
