name: Reeve boundary check
description: Proves that policies stay inside a boundary, and marks the rule that leaves it
inputs:
  candidates:
    description: The policies to check. Paths or globs, one on each line
    required: true
  boundary:
    description: The most that a policy may allow
    required: true
  rootfs:
    description: A root to resolve symbolic links in
  workdir:
    description: What the working folder is, inside rootfs
  home:
    description: What the home folder is, inside rootfs
  timeout:
    description: How long each proof may take
    default: 10s
  program:
    description: A reeve-prover that is already built. Left out, one is built from this action's own source
runs:
  using: composite
  steps:
    - run: '"$GITHUB_ACTION_PATH/scripts/action"'
      shell: bash
      env:
        CANDIDATES: ${{ inputs.candidates }}
        BOUNDARY: ${{ inputs.boundary }}
        ROOTFS: ${{ inputs.rootfs }}
        WORKDIR: ${{ inputs.workdir }}
        HOMEDIR: ${{ inputs.home }}
        TIMEOUT: ${{ inputs.timeout }}
        PROGRAM: ${{ inputs.program }}
