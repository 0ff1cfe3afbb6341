# A Slack app for Holdpoint. Paste it into "Create New App", "From a manifest".
display_information:
  name: Holdpoint
  description: Asks you before an agent does something risky.
features:
  bot_user:
    display_name: Holdpoint
oauth_config:
  scopes:
    bot:
    - chat:write
    - users:read        # only for identities.byEmail
    - users:read.email  # only for identities.byEmail
    - usergroups:read   # only for identities.slackGroups
settings:
  interactivity:
    is_enabled: true
    # For HTTP in place of Socket Mode, add request_url: <the manager's URL>/channels/slack
  socket_mode_enabled: true
