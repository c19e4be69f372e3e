# Reeve as a team's gateway. Copy this folder, edit the image, reeve.yaml and policy.yaml, then `kubectl apply -k` it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: reeve-gateway
resources: [gateway.yaml]
images:
  - { name: reeve, newName: registry.example.com/reeve, newTag: 0.1.0 }
configMapGenerator:
  - name: reeve
    files: [reeve.yaml, policy.yaml]
    # Under the same name, an edit reaches the running pod, which reloads.
    options: { disableNameSuffixHash: true }
