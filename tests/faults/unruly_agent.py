"""The synthetic agent with more ways to misbehave. A prompt that names a `scene_` method plays it, with its words.

UNRULY_START sets how it starts: `exit`, `silent`, `child`, or `resume-any` to load any session.
"""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import synthetic_agent as synthetic
from dialects import START, dialect_for
from synthetic_agent import LINGER_SECONDS, encode

EVERY_KIND = ("allow_always", "reject_always", "reject_once", "allow_once")
SLEEP = f"sleep {LINGER_SECONDS}"
COMMANDS = {
    "child": f"exec {SLEEP}",
    "setsid": f"exec {SLEEP}",
    "orphan": f"{SLEEP} &",
    "large-environment": f"exec env -i PAD=$(printf %0100000d 0) $(env | grep ^TEAMSTER_MARK_) {SLEEP} &",
    "no-environment": f"exec env -i {SLEEP}",
    "deaf-to-term": f"trap '' TERM; echo; exec {SLEEP}",
    "stopped": "echo; kill -STOP $$",
    "heir": f"trap '{SLEEP} & exit' TERM; {SLEEP} & echo; wait",
}
PYTHON = [sys.executable, "-S", "-c"]
SLEEPER = [*PYTHON, f"import time; time.sleep({LINGER_SECONDS})"]
# On Windows: as it comes; with no console and a group of its own; suspended.
CREATION_FLAGS = {"child": 0, "setsid": 0x208, "stopped": 0x4}


def start_in_shell(kind):
    null, command = subprocess.DEVNULL, COMMANDS[kind]
    shell = subprocess.Popen(
        ["sh", "-c", command], stdin=null, stdout=subprocess.PIPE, start_new_session=kind != "child"
    )
    if "echo" in command:
        shell.stdout.readline()
    elif command.endswith("&"):
        shell.wait()


def start_on_windows(kind):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    if kind in CREATION_FLAGS:
        subprocess.Popen(SLEEPER, **streams, creationflags=CREATION_FLAGS[kind])
    else:  # an orphan
        env = {"SYSTEMROOT": os.environ["SYSTEMROOT"]} if kind == "no-environment" else None
        subprocess.run([*PYTHON, f"import subprocess; subprocess.Popen({SLEEPER})"], **streams, env=env)


class Unruly(synthetic.Agent):
    save_seconds = None

    def play_turns(self):
        for number, (request, prompt) in enumerate(iter(self.prompts.get, None), 1):
            self.tag = f"t{number:03d}"
            self.cancelled.clear()
            self.reword_ending = list
            self.write(encode(*self.dialect.begin(request)))
            name, *words = prompt.split()
            scene = getattr(self, f"scene_{name}", None)
            text = self.say(scene(*words) or "after") if scene else self.play(prompt)
            self.write(encode(*self.reword_ending(self.dialect.end(request, text, self.cancelled.is_set()))))

    def leave(self):
        if self.save_seconds:
            time.sleep(self.save_seconds)
            Path("transcript").write_text("saved")
        super().leave()

    def ask(self, request):
        self.write(encode(request))
        return self.dialect.meaning(self.dialect.answers.get())

    def scene_late_result(self):
        self.say("waiting")
        self.cancelled.wait(LINGER_SECONDS)
        time.sleep(0.2)

    def scene_trailing(self):
        self.reword_ending = lambda ending: [*ending, self.dialect.delta("trailing")]

    def scene_subagent(self):
        self.write(encode(*self.dialect.subagent()))
        time.sleep(0.02)

    def scene_forgetful(self):
        self.say("waiting")
        self.cancelled.wait(LINGER_SECONDS)
        self.cancelled.clear()
        self.cancelled.wait(LINGER_SECONDS)

    def scene_deaf(self):
        self.say("waiting")
        time.sleep(LINGER_SECONDS)

    def scene_strange_request(self):
        return self.ask(self.dialect.strange_request())

    def scene_spoilt_request(self, how):
        line = encode(self.dialect.permission(EVERY_KIND)).rstrip()
        spoilt = {
            "cut": line[:-1] + b',"more":"cu',
            "noise": b"warning: " + line,
            "deep": line[:-1] + b',"extra":%b%b}' % (b"[" * 5000, b"]" * 5000),
        }
        self.write(spoilt[how] + b"\n")
        return self.dialect.meaning(self.dialect.answers.get())

    def scene_ask(self, *kinds):
        return self.ask(self.dialect.permission(kinds or EVERY_KIND))

    def scene_ask_late(self):
        time.sleep(0.1)
        return self.scene_ask()

    def scene_ask_and_exit(self):
        self.write(encode(self.dialect.permission(EVERY_KIND)))
        time.sleep(0.05)
        os._exit(3)

    def scene_heavy(self, count):
        """Deltas of 64 KiB. The file `written` grows by a byte for each."""
        head, tail = self.template()
        with open("written", "wb", buffering=0) as written:
            for index in range(int(count)):
                if not self.cancelled.is_set():
                    self.write(b"%b%d %b%b" % (head, index, b"x" * (64 << 10), tail))
                    written.write(b".")

    def scene_ask_and_heavy(self, count):
        def note_answer():
            Path("answer").write_text(self.dialect.meaning(self.dialect.answers.get()))

        self.write(encode(self.dialect.permission(EVERY_KIND)))
        threading.Thread(target=note_answer, daemon=True).start()
        self.scene_heavy(count)

    def scene_quiet_tool(self, seconds):
        begin, end = self.dialect.tool("done")
        self.write(encode(begin))
        time.sleep(float(seconds))
        self.write(encode(end))

    def scene_counted(self):
        self.reword_ending = self.dialect.counted

    def scene_fail(self):
        self.reword_ending = lambda ending: self.dialect.failed(ending, "the model is on holiday")

    def scene_retry(self):
        self.write(encode(*self.dialect.retry()))

    def scene_bytewise(self):
        head, tail = self.template()
        for byte in head + "é\u2028\x85😀".encode() + tail:
            self.write(bytes([byte]))
            time.sleep(0.0001)

    def scene_bom(self):
        self.write(b"\xef\xbb\xbf" + encode(self.dialect.delta("odd")))

    def scene_deep(self, depth):
        head, tail = self.template()
        self.write(head + b'odd","extra":%b%b,"pad":"' % (b"[" * int(depth), b"]" * int(depth)) + tail)

    def scene_endless_line(self):
        while True:
            self.write(b"x" * (1 << 16))

    def scene_last_words(self):
        os.write(1, encode(self.dialect.delta("last words")).rstrip())
        os._exit(3)

    def scene_stderr_line(self):
        print("e" * (1 << 20) + "the end", end="", file=sys.stderr, flush=True)
        os._exit(3)

    def scene_close_stdout(self):
        os.close(1)
        time.sleep(LINGER_SECONDS)

    def scene_noisy_heir(self):
        subprocess.Popen([*PYTHON, "while True: print('noise', flush=True)"], stdin=subprocess.DEVNULL)
        os._exit(3)

    def scene_start(self, *kinds):
        for kind in kinds:
            (start_on_windows if os.name == "nt" else start_in_shell)(kind)

    def scene_save_slowly(self):
        self.save_seconds = 0.05

    def scene_resumed(self):
        return str(self.dialect.resumed)

    def scene_shell_sees(self, name):
        command = [*PYTHON, f"import os; print(os.getenv({name!r}, 'unset'))"]
        return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True).strip()

    def scene_measure(self, *words):
        return str(len(words[-1]))

    def scene_argv(self):
        return "\n".join(["", *sys.argv[1:]])


def main():
    if START == "exit":
        sys.stdin.readline()
        sys.exit("cannot start")
    if START == "silent":
        print("still loading", file=sys.stderr, flush=True)
        sys.stdin.read()
        return
    agent = Unruly(dialect_for(sys.argv))
    if START == "child":
        agent.scene_start("setsid", "orphan")
    agent.serve()
