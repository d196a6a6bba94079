from tests.benchmarks.table import line

STATEMENTS = {
    "teamster": "from teamster import Runtime",
    "claude-agent-sdk": "from claude_agent_sdk import ClaudeSDKClient",
    "agent-client-protocol": "from acp import spawn_agent_process",
    "bare loop": "import asyncio, orjson",
}


def report(bench):
    def measure(column):
        code = f"from time import process_time as now; start = now(); {STATEMENTS[column]}; print(now() - start)"
        with bench.python("-c", code) as process:
            return {"cpu": float(process.stdout.read()) * 1e3}

    columns = {client.column: client.is_peer for client in bench.clients}
    for column in columns:
        measure(column)  # so that no round pays for compiling
    figures = bench.medians(measure, 9, columns)["cpu"]
    ratio = figures["teamster"] / figures["bare loop"]
    yield line("Import, CPU (ms)", "", figures, ratio, "ratio to the bare loop ≤ 1.4", ratio <= 1.4)
