// Drive an agent from Node, through `teamster serve`. Edits are allowed, and anything else is denied.
//
//     node sidecar.mjs AGENT PROMPT [FLAGS OF teamster serve]

import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";

/** Emits each notification under its method's name. */
class Teamster extends EventEmitter {
  #child;
  #calls = new Map();
  #nextId = 1;
  #gone = null;

  static async start(flags) {
    const teamster = new Teamster(flags);
    const [hello] = await once(teamster, "hello");
    if (hello.protocol !== 1) {
      await teamster.close();
      throw new Error(`this client does not speak protocol ${hello.protocol}`);
    }
    return teamster;
  }

  constructor(flags) {
    super();
    this.#child = spawn("teamster", ["serve", ...flags], { stdio: ["pipe", "pipe", "inherit"] });
    this.#child.stdin.on("error", () => {}); // "close" reports it
    this.#child.on("error", (error) => this.#lose(error));
    this.#child.on("close", (status) => this.#lose(new Error(`teamster serve exited with status ${status}`)));
    createInterface({ input: this.#child.stdout }).on("line", (line) => this.#receive(JSON.parse(line)));
  }

  call(method, params = {}) {
    return new Promise((resolve, reject) => {
      if (this.#gone) return reject(this.#gone);
      const id = this.#nextId++;
      this.#calls.set(id, { resolve, reject });
      this.#child.stdin.write(JSON.stringify({ jsonrpc: "2.0", id, method, params }) + "\n");
    });
  }

  /** The end of its input makes the server close every session. */
  async close() {
    this.#child.stdin.end();
    if (!this.#gone) await once(this.#child, "close");
  }

  #receive({ id, method, params, result, error }) {
    if (method) return this.emit(method, params);
    // The server could not read a line, so there is no telling which call it was.
    if (id === null) return this.#rejectAll(new Error(error.message));
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    if (error) call?.reject(Object.assign(new Error(error.message), { name: error.data.type, data: error.data }));
    else call?.resolve(result);
  }

  #lose(error) {
    this.#gone ??= error;
    this.#rejectAll(this.#gone);
    if (this.listenerCount("error")) this.emit("error", this.#gone);
  }

  #rejectAll(error) {
    for (const call of this.#calls.values()) call.reject(error);
    this.#calls.clear();
  }
}

/** An agent's text must not reach the terminal with its control characters. */
const plain = (text) => text.replace(/[^\P{Cc}\n\t]/gu, "");

const report = (error) => {
  console.error(plain(`${error.name}: ${error.message}`));
  process.exitCode = 1;
};

async function main(agent, text, ...flags) {
  if (!text) throw new Error("usage: node sidecar.mjs AGENT PROMPT [FLAGS OF teamster serve]");
  const teamster = await Teamster.start(flags);

  teamster.on("session.event", (event) => {
    if (event.type === "text_delta") process.stdout.write(plain(event.text));
    if (event.type === "request_opened") {
      const { id, type, tool } = event.request;
      const allowed = type === "permission" && tool.kind === "edit";
      const answer = allowed ? { type: "allow" } : { type: "deny", message: "Only edits are allowed." };
      console.error(plain(`[${answer.type}] ${tool?.title ?? "a question"}`));
      teamster.call("session.answer", { session_id: event.session_id, request_id: id, answer }).catch(report);
    }
  });

  try {
    const options = { on_request: "manual" };
    const { session_id } = await teamster.call("runtime.open", { agent, cwd: process.cwd(), options });
    const result = await teamster.call("session.run", { session_id, text });
    console.log(`\n[${result.stop}, ${result.denied.length} denied]`);
  } finally {
    await teamster.close();
  }
}

main(...process.argv.slice(2)).catch(report);
