"""One module for each client.

`connect(agent, wire)` is an async context manager that gives `open_session()` and closes the sessions at its end.
`await open_session()` gives `turn(prompt, on_text, on_output=None, pause=None)`, which calls `on_text` with each delta
and `on_output` with each tool's output. It awaits `pause()` once the prompt is sent, before it reads anything.
"""
