version: "2"
run:
  build-tags: [integration]
linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - misspell
    - nolintlint
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errorlint:
      # A cause is sometimes left unwrapped on purpose, so that it does not
      # become part of the API.
      errorf: false
    nolintlint:
      require-explanation: true
      require-specific: true
    misspell:
      ignore-rules: [cancelled]
  exclusions:
    presets: [std-error-handling]
    rules:
      # A test's handlers write to clients that may have left on purpose.
      - path: _test\.go
        linters: [errcheck]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
