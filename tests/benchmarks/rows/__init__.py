"""One module for each row. `report(bench)` yields its lines; `scenario(open_session, size)` runs in the host."""
