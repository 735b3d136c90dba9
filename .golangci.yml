version: "2"

run:
  build-tags: [cluster]

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    errcheck:
      exclude-functions:
        # Deferred on what was only read. Code that writes checks Close itself.
        - (*os.File).Close
        - (*os.Root).Close
        - (io.Closer).Close
        - syscall.Close
        - (*net.UnixListener).Close
        - (*net.conn).Close
        - (net.Conn).Close
    misspell:
      locale: UK
      mode: restricted # comments only, as names come from libraries
    depguard:
      rules:
        only-cli-wires-things-up:
          files: ["**/internal/**", "!**/internal/cli/**", "!$test"]
          deny:
            - { pkg: berth/internal/cli, desc: nothing depends on the command line }
            - { pkg: berth/internal/ui, desc: "results are values, and cli has ui show them" }
            - { pkg: github.com/spf13, desc: flags belong to cli }
        only-sched-knows-schedulers:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/sched/**", "!**/internal/dialect/**", "!$test"]
          deny:
            - { pkg: berth/internal/sched/, desc: use the interface in sched }
            - { pkg: berth/internal/dialect/, desc: use the interface in dialect }
        pure:
          files: ["**/internal/{dialect,job,pack,bind,mask,check,convert,submit,script,site,hostlist,diag}/**", "**/internal/softenv/*.go", "!$test"]
          deny:
            - { pkg: os/exec, desc: these packages decide and start nothing }
            - { pkg: net, desc: these packages decide and start nothing }
            - { pkg: berth/internal/proc, desc: these packages decide and start nothing }
            - { pkg: berth/internal/sched, desc: sched builds on these packages }
        agents-know-no-tasks:
          files: ["**/internal/{agent,stage,wire,proc,probe,gpu,topo,output}/**", "!$test"]
          deny:
            - { pkg: berth/internal/coord, desc: an agent runs process specs }
            - { pkg: berth/internal/task, desc: an agent runs process specs }
            - { pkg: berth/internal/sched, desc: an agent runs process specs }
            - { pkg: berth/internal/journal, desc: the coordinator is the only writer }
        test-support:
          files: ["!$test", "!**/internal/transcript/**", "!**/bench/**"]
          deny:
            - { pkg: berth/internal/transcript, desc: it is for tests }
            - { pkg: berth/internal/standin, desc: it is for tests }
            - { pkg: berth/internal/dialect/dialecttest, desc: it is for tests }
            - { pkg: berth/internal/seeded, desc: it is for tests }
            - { pkg: berth/internal/topo/topotest, desc: it is for tests }

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [berth]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
