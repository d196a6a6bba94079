"""opencode, as seen on 1.19.5: ACP, and the HTTP API that the same process serves."""
