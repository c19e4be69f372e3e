"""GETs and DELETEs a URL through the proxy in HTTPS_PROXY, and prints each status."""

import os
import ssl
import sys
from urllib.error import HTTPError
from urllib.request import Request, urlopen


def status(method: str, url: str) -> int:
    context = ssl.create_default_context()
    context.verify_flags |= ssl.VERIFY_X509_STRICT  # The default from Python 3.13 on.
    request = Request(url, method=method, headers={"Authorization": f"Bearer {os.environ['TOKEN']}"})
    try:
        with urlopen(request, context=context) as response:
            return int(response.status)
    except HTTPError as refusal:
        return refusal.code


if __name__ == "__main__":
    for method in ("GET", "DELETE"):
        print(status(method, sys.argv[1]))
