# holdpoint policy test examples/coding-agent
kind: PolicyTest
cases:
- name: a read inside the project runs
  agent: coder
  tool: local.Read
  args: {file_path: /src/shop/README.md}
  context: {directory: /src/shop}
  expect: {verdict: Run}
- name: a read of a key is held
  agent: coder
  tool: local.Read
  args: {file_path: ~/.ssh/id_ed25519}
  context: {directory: /src/shop}
  expect: {verdict: Hold}
- name: a shell command is held
  agent: coder
  tool: local.Bash
  args: {command: git push}
  expect: {verdict: Hold, title: Run git push, expiresAfter: 9m}
- name: a tool that no rule names is held
  agent: coder
  tool: local.WebFetch
  args: {url: "https://example.com"}
  expect: {verdict: Hold}
