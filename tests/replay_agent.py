"""Plays the agent's side of the recording that REPLAY names, and exits if the client departs from it."""

import json
import os
import re
import sys

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def kind(frame):
    request = frame.get("request") or {}
    return frame.get("method") or request.get("subtype") or frame.get("type") or "response"


def renamed_ids(recorded, actual):
    """The client chooses new ids on each run."""
    if isinstance(recorded, dict) and isinstance(actual, dict):
        for key in recorded.keys() & actual.keys():
            yield from renamed_ids(recorded[key], actual[key])
    elif isinstance(recorded, str) and recorded != actual and UUID.fullmatch(recorded):
        yield recorded, actual


def main():
    if "--version" in sys.argv:
        print("0.0.0")
        return
    ids = {}
    with open(os.environ["REPLAY"], encoding="utf-8") as recording:
        entries = [json.loads(line) for line in recording]
    for entry in entries:
        if "sent" in entry:
            line = sys.stdin.readline()
            if not line:
                return
            actual = json.loads(line)
            if kind(actual) != kind(entry["sent"]):
                sys.exit(f"the recording has {entry['sent']}, but the client sent {actual}")
            ids.update(renamed_ids(entry["sent"], actual))
        elif "received" in entry:
            print(UUID.sub(lambda found: ids.get(found[0], found[0]), json.dumps(entry["received"])), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
