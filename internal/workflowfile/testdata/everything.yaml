# yaml-language-server: $schema=../../../docs/workflow.schema.json
---
inputs:
  ref: {default: main, description: What to build}
  dry: {default: false}
on: {event: "ci:pushed", if: event.data.ok, cron: 30 9 * * mon-fri, timezone: Europe/Paris}
timeout: 1d12h
boxes:
  dev: {use: "${{ inputs.ref }}"}
steps:
  - id: test
    box: dev
    run: |
      # not a comment of YAML's
      echo "a: {b}" \
      	'#c'

      exit 0
    env:
      REF: ${{ inputs.ref }}
      BOTH: v${{ matrix.go }}-${{ run.id }}
      VERSION: 1.10
      CI: True
      EMPTY: ""
    cwd: src
    isolate: true
    matrix: {go: ["1.20", 1.21], os: "${{ [inputs.ref] }}"}
    parallel: 2
    timeout: 10m
    retry: {attempts: 3, backoff: 2s}
    optional: true
    outputs: {code: "${{ exitCode }}"}
  - {id: split, needs: [], box: dev, fork: twin}
  - id: keep
    needs: [test, split]
    if: steps.test.state == "succeeded" && !inputs.dry
    copy: {from: "twin:out/${{ inputs.ref }}", to: "artifact:out.tar"}
  - id: plain
    box: dev
    snapshot:
  - {id: named, box: dev, snapshot: base}
  - {id: rest, needs: keep, sleep: 1.5s}
  - {id: approve, wait: {signal: approve, timeout: 1d}}
  - {id: hear, wait: {event: box.removed, if: event.box != ""}}
  - {id: place, box: dev, hold: place}
  - {id: pair, box: dev, device: {device: laptop, command: sync-install, port: 80, mode: mirror, localDir: ~/site}}
  - {id: tell, publish: {type: "ci:done", data: {n: [1, null]}}}
  - {id: child, workflow: {name: deploy, inputs: {ref: x}}}
  - {id: work, task: {name: mail.send, input: hi}}
finally:
  - {id: last, box: twin, run: true}
  - {id: short1, workflow: deploy, if: steps.last.state == steps.rest.state}
  - {id: short2, task: mail.send}
  - {id: short3, publish: done}
outputs:
  state: ${{ steps.last.state }}
