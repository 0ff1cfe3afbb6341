# Rules for Claude Code or Codex, through `holdpoint hook`. It has no model: the client brings its own.
apiVersion: holdpoint.dev/v1alpha1
kind: Agent
metadata: {name: coder}
spec:
  description: Lets a coding agent read its project, and holds its shell commands, its writes and its other reads.
  rules:
  # A read is held outside the project, when the project is a home folder, and for files that hold credentials.
  - tools: [local.Read, local.Glob, local.Grep]
    approval: Requester
    when: >-
      context.directory.matches('^(/|/root|/(home|Users)(/[^/]+)?)/?$') ||
      (tool.name == 'local.Glob' ? ['path', 'pattern'] : ['file_path', 'path', 'glob']).exists(key, key in args && (
        args[key].matches(r'(^|[/\\])\.\.([/\\]|$)') ||
        args[key].matches(r'(?i)(^|[/\\])(\.ssh|\.kube|\.aws|\.env|\.netrc|id_(rsa|ecdsa|ed25519))([/\\.]|$)|kubeconfig') ||
        (args[key].matches(r'^([/\\~$]|[A-Za-z]:)') && !(args[key] + '/').startsWith(context.directory + '/'))))
    title: Read outside the project, or read credentials
    reason: What the agent reads goes to its model.
  - tools: [local.Read, local.Glob, local.Grep]
    effect: Read
  # These keep a plan, ask you something, or start a sub-agent whose own tool uses come here in turn.
  - tools: [local.TodoWrite, local.TaskCreate, local.TaskUpdate, local.TaskGet, local.TaskList, local.update_plan, local.AskUserQuestion, local.Agent]
    effect: Read
  - tools: [local.Bash]
    approval: Requester
    titleExpression: "'Run ' + args.command"
    reason: A shell command can do anything that you can.
  - tools: [local.Write, local.Edit]
    approval: Requester
    titleExpression: "'Change ' + args.file_path"
  - tools: [local.apply_patch]
    approval: Requester
    title: Apply a patch
  # Any other tool is held by default. Each request ends before the hook gives up on it.
  - tools: ["local.*"]
    expiresAfter: 9m
    # Commands and files can hold secrets. The approver sees these, and no log does.
    redact: [command, content, old_string, new_string, new_source, edits, input, patch, chars]
