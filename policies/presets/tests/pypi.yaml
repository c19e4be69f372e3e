# reeve policy test pypi.yaml --preset pypi
- request: { method: GET, url: "https://pypi.org/simple/requests/" }
  expect: allow
- request: { method: GET, url: "https://pypi.org/pypi/requests/2.32.0/json" }
  expect: allow
- request: { method: HEAD, url: "https://files.pythonhosted.org/packages/ab/cd/requests-2.32.0-py3-none-any.whl" }
  expect: allow
- request: { method: POST, url: "https://upload.pypi.org/legacy/" }
  expect: deny
- request: { method: POST, url: "https://pypi.org/simple/" }
  expect: deny
- request: { method: GET, url: "https://pypi.org/manage/account/" }
  expect: deny
