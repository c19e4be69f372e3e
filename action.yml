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
        TIMEOUT: ${{ inputs.timeout }}
        PROGRAM: ${{ inputs.program }}
