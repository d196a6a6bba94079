// Runs inside Gemini CLI (0.72.0) or Qwen Code (0.24.4), and tells teamster what their ACP frames leave out. It changes
// none of the agent's work. `setup` is put in front of it, and the agent's own scripts after it.
import { AsyncLocalStorage } from "node:async_hooks";
import module from "node:module";
import v8 from "node:v8";

const write = process.stdout.write.bind(process.stdout); // Gemini later replaces this method
const observers = new Map();
const modelCall = new AsyncLocalStorage();

// The web stream by which the agents write drops a frame if this is true, as it would be after a long report.
Object.defineProperty(process.stdout, "writableNeedDrain", { value: false });

// A report is a notification among the agent's own frames, so that it keeps its place in their order.
function report(name, params) {
  try {
    write(`${JSON.stringify({ jsonrpc: "2.0", method: `_teamster/${name}`, params })}\n`);
  } catch {} // a report must never fail the agent's work
}

// Calls `observer` with the bundle's class of this name as it loads. What `observer` returns replaces the class.
const observe = (name, observer) => observers.set(name, [...(observers.get(name) ?? []), observer]);

// Replaces a method with `around`, which gets a function that runs the original, and then the arguments.
function wrap(owner, name, around) {
  const original = owner[name];
  if (typeof original !== "function") return;
  owner[name] = function (...given) {
    return around.call(this, () => original.apply(this, given), ...given);
  };
}

globalThis[Symbol.for("teamster.observe")] = (name, found) =>
  observers.get(name).reduce((latest, observer) => observer(latest) ?? latest, found);

// Before Node 22.15 there are no such hooks, and so no reports.
module.registerHooks?.({
  load(url, context, next) {
    const loaded = next(url, context);
    if (loaded.format !== "module" || !loaded.source) return loaded;
    const classes = new RegExp(`\\nvar (${[...observers.keys()].join("|")}) = class`, "g");
    const names = Array.from(loaded.source.toString("latin1").matchAll(classes), (found) => found[1]);
    const calls = names.map((name) => `\n${name} = globalThis[Symbol.for("teamster.observe")]("${name}", ${name});`);
    return names.length ? { ...loaded, source: loaded.source + calls.join("") } : loaded;
  },
});

const failure = (error) => ({ status: error?.status, code: error?.code, message: String(error?.message ?? error) });

const servingAcp = new Promise((resolve) => process.stdin.once("resume", resolve));

// provider.js says whether each of its parts has taken hold.
const provided = (part, done) => servingAcp.then(() => report("provided", { part, done }));

// A copy of the agent in its own sandbox needs these scripts too. The commands of the copy that serves ACP do not.
servingAcp.then(() => {
  if (setup.nodeOptions) process.env.NODE_OPTIONS = setup.nodeOptions;
  else delete process.env.NODE_OPTIONS;
});

// V8 would take seconds to optimise the parser of shell commands, and Node waits for that before it exits. Set any
// earlier, the flags would spoil the caches of compiled code.
servingAcp.then(() => v8.setFlagsFromString("--no-wasm-tier-up --no-wasm-dynamic-tiering"));

// Every model call goes through this class: those of subagents, compactions and helpers too.
observe("LoggingContentGenerator", ({ prototype }) => {
  const begin = (request, promptId, role, streamed) => ({ model: request?.model, promptId, role, streamed });

  function note(call, response) {
    call.usage = response?.usageMetadata ?? call.usage;
    call.finishReason = response?.candidates?.[0]?.finishReason ?? call.finishReason;
    call.blockReason = response?.promptFeedback?.blockReason ?? call.blockReason;
    return response;
  }

  async function* noting(call, stream) {
    try {
      for await (const response of stream) yield note(call, response);
    } catch (error) {
      call.error = failure(error);
      throw error;
    } finally {
      report("model_call", call);
    }
  }

  async function started(call, run) {
    try {
      return await modelCall.run(call, run);
    } catch (error) {
      report("model_call", { ...call, error: failure(error) });
      throw error;
    }
  }

  wrap(prototype, "generateContent", async (run, request, promptId, role) => {
    const call = begin(request, promptId, role, false);
    const response = note(call, await started(call, run));
    report("model_call", call);
    return response;
  });
  wrap(prototype, "generateContentStream", async (run, request, promptId, role) => {
    const call = begin(request, promptId, role, true);
    return noting(call, await started(call, run));
  });
  servingAcp.then(() => report("observing", {}));
});
