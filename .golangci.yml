version: "2"

run:
  build-tags: [compat, curl, helm, promtool, qemu, moto, lab]

linters:
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - fatcontext
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - loggercheck
    - makezero
    - misspell
    - modernize
    - nilerr
    - nilnesserr
    - nolintlint
    - nosprintfhostport
    - reassign
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 20
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports point one way: cmd, app, controllers, plan and gate, pkg/providers.
    depguard:
      rules:
        cloud-sdks:
          files: ["!**/pkg/providers/aws/**", "!**/pkg/providers/gce/**", "!**/test/**"]
          deny:
            - { pkg: github.com/aws, desc: only a backend imports a cloud SDK }
            - { pkg: cloud.google.com, desc: only a backend imports a cloud SDK }
            - { pkg: google.golang.org/api, desc: only a backend imports a cloud SDK }
        backends:
          files: ["!**/cmd/**", "!**/pkg/providers/aws/**", "!**/pkg/providers/gce/**", "!**/test/**", "!$test"]
          deny:
            - { pkg: github.com/routegate/routegate/pkg/providers/aws, desc: only main names a cloud }
            - { pkg: github.com/routegate/routegate/pkg/providers/gce, desc: only main names a cloud }
        test-code:
          files: ["!**/test/**", "!**/providertest/**", "!$test"]
          deny:
            - { pkg: github.com/routegate/routegate/test, desc: the product imports no test code }
        app:
          files: ["!**/cmd/**", "!**/internal/app/**", "!**/test/**", "!$test"]
          deny:
            - { pkg: github.com/routegate/routegate/internal/app$, desc: only main imports the app }
        controllers:
          files:
            - "**/pkg/routes/*.go"
            - "**/pkg/providers/**"
            - "**/internal/controllers/**"
            - "**/internal/{inventory,plan,gate}/*.go"
            - "!$test"
          deny:
            - { pkg: github.com/routegate/routegate/pkg/routes, desc: a controller is imported only from above }
            - { pkg: github.com/routegate/routegate/internal/app, desc: a controller is imported only from above }
            - { pkg: github.com/routegate/routegate/internal/controllers/nodeipam, desc: a controller is imported only from above }
            - { pkg: github.com/routegate/routegate/internal/controllers/nodeinit, desc: a controller is imported only from above }
            - { pkg: github.com/routegate/routegate/internal/controllers/nodelifecycle, desc: a controller is imported only from above }
            - { pkg: github.com/routegate/routegate/internal/controllers/failover, desc: a controller is imported only from above }
            - { pkg: github.com/routegate/routegate/internal/controllers/labelrules, desc: a controller is imported only from above }
            - { pkg: github.com/routegate/routegate/internal/controllers/prober, desc: a controller is imported only from above }
            - { pkg: github.com/routegate/routegate/internal/cli, desc: a controller is imported only from above }
        contract:
          files: ["**/pkg/providers/**", "!$test"]
          deny:
            - { pkg: github.com/routegate/routegate/internal/plan, desc: the contract and the backends know nothing of their callers }
            - { pkg: github.com/routegate/routegate/internal/gate, desc: the contract and the backends know nothing of their callers }
            - { pkg: github.com/routegate/routegate/internal/controllers, desc: the contract and the backends know nothing of their callers }
            - { pkg: github.com/routegate/routegate/internal/inventory, desc: the contract and the backends know nothing of their callers }
        pure-plan:
          files: ["**/internal/plan/*.go", "!$test"]
          deny:
            - { pkg: k8s.io/client-go, desc: package plan takes values and returns values }
  # Exceptions go here, and not in nolint comments. Checkouts share the linter's cache, and it
  # looks for such a comment in the checkout that filled the cache, which may be gone.
  exclusions:
    presets: [std-error-handling]
    paths: [providertest/mock_cloud\.go]
    rules:
      - { path: _test\.go, linters: [gocognit, unparam] }
      - { linters: [revive], text: "^(unused-parameter|context-as-argument)", path: (_test\.go|test/) }
      - { linters: [reassign], text: ErrorHandlers, path: (_test\.go|internal/testing/) }
      - { linters: [nilerr], path: (pods_test|cli/check)\.go } # There an error means "not yet", or becomes a finding.
      - { linters: [bodyclose], path: test/lab/pods\.go }
      - { linters: [staticcheck], text: GetEventRecorderFor, path: test/neighbours/ } # Karpenter takes only the old recorder.

formatters:
  enable: [gofmt, goimports]
  exclusions:
    paths: [providertest/mock_cloud\.go]
  settings:
    goimports:
      local-prefixes: [github.com/routegate/routegate]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
