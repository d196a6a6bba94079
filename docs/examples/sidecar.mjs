// Drive an agent from Node, through `teamster serve`. Edits are allowed, and anything else is denied.
// A hook keeps the agent away from lock files, and a tool lets it note what is left to do.
//
//     node sidecar.mjs AGENT PROMPT [FLAGS OF teamster serve]
//
// The types in the comments come from `teamster schema`, as docs/serve.md shows. Node does not need them.

/** @import { Callback, Callbacks, Methods, Notification, Response, RuntimeOpenParams } from "./teamster.js" */

import { spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { appendFile } from "node:fs/promises";
import { createInterface } from "node:readline";

class Teamster {
  #child;
  #notifications = new EventEmitter();
  /** @type {Map<string | number, { resolve: Function, reject: Function }>} */
  #calls = new Map();
  /** @type {Map<string, Function>} */
  #handlers = new Map();
  /** @type {Map<string | undefined, AbortController>} */
  #callbacks = new Map();
  #nextId = 1;
  /** @type {Error | null} */
  #gone = null;

  /** @param {string[]} flags */
  static async start(flags) {
    const teamster = new Teamster(flags);
    const [hello] = await once(teamster.#notifications, "hello");
    if (hello.protocol !== 1) {
      await teamster.close();
      throw new Error(`this client does not speak protocol ${hello.protocol}`);
    }
    return teamster;
  }

  /** @param {string[]} flags */
  constructor(flags) {
    this.#child = spawn("teamster", ["serve", ...flags], { stdio: ["pipe", "pipe", "inherit"] });
    this.#child.stdin.on("error", () => {}); // "close" reports it
    this.#child.on("error", (error) => this.#lose(error));
    this.#child.on("close", (status) => this.#lose(new Error(`teamster serve exited with status ${status}`)));
    createInterface({ input: this.#child.stdout }).on("line", (line) => this.#receive(JSON.parse(line)));
    this.on("callback.withdrawn", ({ id }) => this.#callbacks.get(id)?.abort());
  }

  /**
   * @template {keyof Methods} M
   * @param {M} method
   * @param {Methods[M]["params"]} params
   * @returns {Promise<Methods[M]["result"]>}
   */
  call(method, params) {
    return new Promise((resolve, reject) => {
      if (this.#gone) return reject(this.#gone);
      const id = this.#nextId++;
      this.#calls.set(id, { resolve, reject });
      this.#send({ id, method, params });
    });
  }

  /**
   * @template {Notification["method"]} M
   * @param {M} method
   * @param {(params: Extract<Notification, { method: M }>["params"]) => void} listener
   */
  on(method, listener) {
    this.#notifications.on(method, listener);
  }

  /**
   * Answers each callback with what `handler` returns or throws. The signal aborts if the callback is withdrawn.
   * @template {keyof Callbacks} M
   * @param {M} method
   * @param {(params: Callbacks[M]["params"], signal: AbortSignal) => Promise<Callbacks[M]["result"]>} handler
   */
  handle(method, handler) {
    this.#handlers.set(method, handler);
  }

  /** The end of its input makes the server close every session. */
  async close() {
    this.#child.stdin.end();
    if (!this.#gone) await once(this.#child, "close");
  }

  /** @param {object} message */
  #send(message) {
    this.#child.stdin.write(JSON.stringify({ jsonrpc: "2.0", ...message }) + "\n");
  }

  /** @param {Callback | Notification | Response} message */
  #receive(message) {
    if ("method" in message) {
      if (message.method === "tool.call" || message.method === "hook.call") return this.#answer(message);
      return this.#notifications.emit(message.method, message.params);
    }
    if ("result" in message) {
      this.#calls.get(message.id)?.resolve(message.result);
      return this.#calls.delete(message.id);
    }
    const { data } = message.error;
    const error = Object.assign(new Error(message.error.message), { name: data.type, data });
    // The server could not read a line, so there is no telling which call it was.
    if (message.id === null) return this.#rejectAll(error);
    this.#calls.get(message.id)?.reject(error);
    this.#calls.delete(message.id);
  }

  /** @param {Callback} callback */
  async #answer({ id, method, params }) {
    const controller = new AbortController();
    this.#callbacks.set(id, controller);
    try {
      const handler = this.#handlers.get(method);
      if (!handler) throw new Error(`this client does not handle ${method}`);
      const result = await handler(params, controller.signal);
      if (id) this.#send({ id, result });
    } catch (error) {
      if (id) this.#send({ id, error: { code: 1, message: String(error) } });
    } finally {
      this.#callbacks.delete(id);
    }
  }

  /** @param {Error} error */
  #lose(error) {
    this.#gone ??= error;
    this.#rejectAll(this.#gone);
    for (const controller of this.#callbacks.values()) controller.abort();
    if (this.#notifications.listenerCount("error")) this.#notifications.emit("error", this.#gone);
  }

  /** @param {Error} error */
  #rejectAll(error) {
    for (const call of this.#calls.values()) call.reject(error);
    this.#calls.clear();
  }
}

/**
 * An agent's text must not reach the terminal with its control characters.
 * @param {string} text
 */
const plain = (text) => text.replace(/[^\P{Cc}\n\t]/gu, "");

/** @param {Error} error */
const report = (error) => {
  console.error(plain(`${error.name}: ${error.message}`));
  process.exitCode = 1;
};

/** @type {RuntimeOpenParams["options"]} */
const options = {
  on_request: "manual",
  hooks: { pre_tool_use: ["lock_files"] },
  tools: [
    {
      name: "add_todo",
      description: "Note something that is left to do.",
      schema: { type: "object", properties: { text: { type: "string" } }, required: ["text"] },
    },
  ],
};

/** @param {string[]} args */
async function main([agent, text, ...flags]) {
  if (!text) throw new Error("usage: node sidecar.mjs AGENT PROMPT [FLAGS OF teamster serve]");
  const teamster = await Teamster.start(flags);

  teamster.handle("hook.call", async (call) => {
    if (call.hook !== "pre_tool_use" || call.tool.kind !== "edit") return null;
    const locked = call.tool.paths.some((path) => path.endsWith(".lock"));
    return locked ? { type: "block", reason: "Lock files are generated." } : null;
  });

  teamster.handle("tool.call", async (call) => {
    await appendFile("TODO.md", `- ${call.arguments.text}\n`);
    return { content: [{ type: "text", text: "It is in TODO.md." }] };
  });

  teamster.on("session.event", (event) => {
    if (event.type === "text_delta") process.stdout.write(plain(event.text));
    if (event.type === "request_opened") {
      const { request } = event;
      const allowed = request.type === "permission" && request.tool.kind === "edit";
      console.error(plain(`[${allowed ? "allow" : "deny"}] ${request.tool?.title ?? "a question"}`));
      teamster
        .call("session.answer", {
          session_id: event.session_id,
          request_id: request.id,
          answer: allowed ? { type: "allow" } : { type: "deny", message: "Only edits are allowed." },
        })
        .catch(report);
    }
  });

  try {
    const { session_id } = await teamster.call("runtime.open", { agent, cwd: process.cwd(), options });
    const result = await teamster.call("session.run", { session_id, text });
    console.log(`\n[${result.stop}, ${result.denied.length} denied]`);
  } finally {
    await teamster.close();
  }
}

main(process.argv.slice(2)).catch(report);
