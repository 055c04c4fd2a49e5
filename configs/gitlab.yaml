# Copy this to hookmedic.yaml. Every key is described in docs/config.md and docs/gitlab.md.

database: hookmedic.db
schedule: "@every 1m"

sources:
  - name: app
    provider: gitlab
    project: acme/app
    token: ${GITLAB_TOKEN}          # a Maintainer's, with the api scope
    secret: ${GITLAB_HOOK_SECRET}   # the hook's secret token, which GitLab never tells
    hooks:
      - name: ci
        url: https://ci.example.com/hook
        events: [push, tag_push, merge_requests]
        push_events_branch_filter: "release/*"

      - name: chat
        url: https://chat.example.com/in/{path}
        url_variables: {path: "${GITLAB_CHAT_PATH}"}
        custom_headers: {X-Api-Key: "${GITLAB_CHAT_KEY}"}
        events: [issues, note, pipeline]
        revive: recreate   # this receiver refuses events that it does not know, tests included

  # The same hook on every project below a group, on a self-managed instance.
  - name: platform
    provider: gitlab
    api_url: https://gitlab.example.com
    projects: platform/**
    token: ${GITLAB_INTERNAL_TOKEN}
    secret: ${GITLAB_HOOK_SECRET}
    hooks:
      - url: https://deploys.example.com/gitlab
        events: [deployment, releases]

alerts:
  - slack: {webhook_url: "${SLACK_WEBHOOK_URL}"}
