- id: reeve-check
  name: Prove that Reeve policies stay inside the boundary
  language: rust
  entry: reeve-prover check
  args: [--boundary, boundary.yaml]
  files: (^|/)([^/]*[.-])?policy\.ya?ml$
