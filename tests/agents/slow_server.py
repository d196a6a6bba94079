"""The scenarios' MCP server on stdio. It adds its folder to the secret, and never answers the text `wait`."""

import os
import runpy
import sys

respond = runpy.run_path(sys.argv[1])["respond"]
for request in sys.stdin:
    secret = f"{os.environ['SECRET']} in {os.path.basename(os.getcwd())}"
    if '"wait"' not in request and (response := respond(request, secret)):
        print(response.decode(), flush=True)
