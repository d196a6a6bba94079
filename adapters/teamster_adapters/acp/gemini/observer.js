// Follows node_observer.js. Over ACP, Gemini CLI (0.72.0) sends no call's input, no exit code, and no text of a read.
import readline from "node:readline";

const callIds = new WeakMap();
let command = {}; // ACP runs one tool at a time

observe("Turn", ({ prototype }) => {
  wrap(prototype, "handlePendingFunctionCall", (run) => {
    const event = run();
    const { callId, args } = event?.value ?? {};
    if (args && typeof args === "object") {
      callIds.set(args, callId);
      report("tool_input", { toolCallId: callId, input: args });
    }
    return event;
  });
});

observe("ShellExecutionService", (service) => {
  wrap(service, "execute", async (run) => {
    const mine = command;
    const handle = await run();
    const note = ({ output, exitCode, signal, aborted, backgrounded }) => {
      mine.end = { output, exitCode, signal, aborted, backgrounded };
    };
    handle?.result?.then(note).catch(() => {});
    return handle;
  });
});

observe("BaseDeclarativeTool", ({ prototype }) => {
  wrap(prototype, "build", function (build, args) {
    const invocation = build();
    const toolCallId = callIds.get(args);
    if (!toolCallId) return invocation; // a subagent's call
    wrap(invocation, "execute", async (run) => {
      const mine = (command = {});
      const result = await run();
      const { llmContent: content, returnDisplay: display } = result ?? {};
      const text = typeof content === "string" && !mine.end ? content : undefined;
      const media = [content].flat().flatMap((part) => part?.inlineData?.mimeType ?? []);
      const summary = typeof display === "string" && this.kind === "read" ? display : undefined;
      report("tool_result", { toolCallId, text, media, summary, matches: display?.matches, command: mine.end });
      return result;
    });
    return invocation;
  });
});

// When its input ends, Gemini leaves the session's MCP servers connected, and so never exits.
observe("McpClientManager", (Manager) =>
  class extends Manager {
    constructor(...given) {
      super(...given);
      process.stdin.once("end", () => this.stop?.());
    }
  },
);

// Without a valid Google login, and with no browser, Gemini asks for a code on stdin, which is ACP's wire.
let refused = false;
wrap(readline, "createInterface", (run, options) => {
  if (options?.input !== process.stdin) return run();
  refused = true;
  servingAcp.then(() => write("\n")); // it has left a line of terminal codes unfinished
  throw new Error("Nobody can answer here.");
});
module.syncBuiltinESMExports();

// Its `main` would then ask again and exit. If it goes on to serve ACP, it says there that it wants a login.
observe("Config", ({ prototype }) => {
  const caller = () => new Error().stack.split("\n").find((line) => line.includes("(file:"));
  wrap(prototype, "isBrowserLaunchSuppressed", (run) => !(refused && /^ +at main /.test(caller())) && run());
});
