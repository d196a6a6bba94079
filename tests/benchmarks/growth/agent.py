"""The synthetic agent with turns of any size. A prompt names a `scene_` method, and then the size."""

import itertools
import os
import sys
from pathlib import Path

sys.path += [str(Path(__file__).parents[2]), str(Path(__file__).parents[2] / "faults")]

import dialects
import synthetic_agent as synthetic
from synthetic_agent import encode

LINE = "x" * 199 + "\n"
KINDS = ("allow_once", "reject_once")


class Busy(synthetic.Agent):
    def __init__(self, dialect):
        super().__init__(dialect)
        self.numbers = itertools.count(1000)

    def play(self, prompt):
        name, _, size = prompt.partition(" ")
        if scene := getattr(self, f"scene_{name}", None):
            scene(int(size))
            return self.say("done")
        return super().play(prompt)

    def call(self):
        """The lines that begin, ask about and end a command, with ids of their own."""
        number = next(self.numbers)
        begin, end = self.dialect.tool("ok")
        request = self.dialect.permission(KINDS)
        request |= {key: type(request[key])(number) for key in ("id", "request_id") if key in request}
        return [encode(frame).replace(b"tool_1", b"tool_%d" % number) for frame in (begin, request, end)]

    def answered(self, count=1):
        for _ in range(count):
            assert self.dialect.meaning(self.dialect.answers.get()) == "allow_once"

    def scene_calls(self, count):
        self.write(b"".join(begin + end for begin, _, end in (self.call() for _ in range(count))))

    def scene_asked_calls(self, count):
        for begin, request, end in (self.call() for _ in range(count)):
            self.write(begin + request)
            self.answered()
            self.write(end)

    def scene_parallel_calls(self, count):
        begins, _, ends = zip(*(self.call() for _ in range(count)), strict=True)
        self.write(b"".join(begins + ends))

    def scene_requests(self, count):
        begins, requests, ends = zip(*(self.call() for _ in range(count)), strict=True)
        self.write(b"".join(begins + requests))
        self.answered(count)
        self.write(b"".join(ends))

    def scene_output(self, count):
        """One command that prints `count` lines, each in an update of its own."""
        dialect = self.dialect
        begin, end = dialect.tool(LINE * count)
        if isinstance(dialect, synthetic.Acp):
            meta = {"terminal_output": {"terminal_id": "t", "data": LINE}}
            updates = [dialect.update("tool_call_update", toolCallId="tool_1", _meta=meta)] * count
        elif isinstance(dialect, synthetic.Codex):
            updates = [dialect.note("item/commandExecution/outputDelta", itemId="tool_1", delta=LINE)] * count
        else:  # pi repeats the tail of the output
            tails = ("".join(f"{line:09d}\n" for line in range(last, last + 20)) for last in range(count))
            results = ({"content": [{"type": "text", "text": tail}]} for tail in tails)
            updates = [{"type": "tool_execution_update", "toolCallId": "tool_1", "partialResult": r} for r in results]
        self.write(encode(begin, *updates, end))

    def scene_contents(self, count):
        """One ACP command whose content is replaced `count` times."""
        begin, end = self.dialect.tool("ok")
        parts = ({"type": "content", "content": {"type": "text", "text": f"{n} {LINE}"}} for n in range(count))
        updates = (self.dialect.update("tool_call_update", toolCallId="tool_1", content=[part]) for part in parts)
        self.write(encode(begin, *updates, end))

    def scene_subagents(self, count):
        """Claude Code's, each with one command."""
        dialect = self.dialect
        for number in range(count):
            id = f"sub_{number}"
            result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": "ok"}]}
            inner = (frame | {"parent_tool_use_id": "sub"} for frame in dialect.tool("ok"))
            lines = encode(*dialect.subagent(), *inner, dialect.frame("user", message=result, parent_tool_use_id=None))
            self.write(lines.replace(b'"sub"', b'"%b"' % id.encode()).replace(b"tool_1", b"tool_%d" % number))

    def scene_writes(self, count):
        """ACP calls that each have teamster write a file."""
        for number in range(count):
            id, path = f"write_{number}", os.path.abspath(f"{number}.txt")
            begin = self.dialect.update("tool_call", toolCallId=id, kind="edit", locations=[{"path": path}])
            self.write(encode(begin))
            self.service("fs/write_text_file", path=path, content=LINE)
            self.write(encode(self.dialect.update("tool_call_update", toolCallId=id, status="completed")))

    def scene_own_writes(self, count):
        """Such writes, each announced only afterwards."""
        for number in range(count):
            id, path = f"write_{number}", os.path.abspath(f"{number}.txt")
            self.service("fs/write_text_file", path=path, content=LINE)
            fields = {"kind": "edit", "status": "completed", "locations": [{"path": path}]}
            self.write(encode(self.dialect.update("tool_call", toolCallId=id, **fields)))

    def scene_terminals(self, count):
        """ACP calls that each have teamster run a command."""
        for number in range(count):
            id = f"run_{number}"
            self.write(encode(self.dialect.update("tool_call", toolCallId=id, kind="execute")))
            terminal = self.service("terminal/create", command="true")
            self.service("terminal/wait_for_exit", **terminal)
            self.write(encode(self.dialect.update("tool_call_update", toolCallId=id, status="completed")))

    def service(self, method, **params):
        self.write(encode(self.dialect.request(method, **params)))
        return self.dialect.answers.get()["result"]


if __name__ == "__main__":
    Busy(dialects.dialect_for(sys.argv)).serve()
