# ../secrets holds the keys of the Secret `reeve`.
version: 1
listen: 0.0.0.0:7411
tls: { cert: ../secrets/tls.crt, key: ../secrets/tls.key }
policy: policy.yaml
clients:
  ci-bot: { token: { file: ../secrets/ci-bot.token } }
metrics: { listen: "0.0.0.0:9464" }
# Time for the Service to stop sending new connections here.
shutdown: { delay: 5s }
