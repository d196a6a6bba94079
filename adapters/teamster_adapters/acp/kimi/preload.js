// Runs inside Kimi Code (2.1.0) before its own code. `setup` is put in front of it.
// Over ACP, Kimi writes in a git repository unasked, and tells neither usage nor a provider's error.
import module from "node:module";

if (setup.nodeOptions) process.env.NODE_OPTIONS = setup.nodeOptions;
else delete process.env.NODE_OPTIONS;

globalThis.teamsterSetup = setup;
const hooks = module.registerHooks?.({
  load(url, context, next) {
    const loaded = next(url, context);
    if (!url.endsWith("/dist/main.mjs")) return loaded;
    hooks.deregister();
    return { ...loaded, source: `${loaded.source}\n;(${inBundle})(globalThis.teamsterSetup);` };
  },
});

// This is appended to Kimi's bundle, whose names it uses.
function inBundle(setup) {
  const notify = (method, params) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", method, params })}\n`);
  const wrap = (owner, name, wrapper) => {
    const original = owner.prototype[name];
    if (!original) throw new Error(`no ${name}`);
    owner.prototype[name] = function (...given) {
      return wrapper.call(this, original.bind(this), ...given);
    };
  };
  const watched = (Event, seen) =>
    class extends Event {
      constructor(fields, ...rest) {
        super(fields, ...rest);
        seen(fields);
      }
    };
  let sessionId, truncated;
  let compactions = 0;
  const update = (update) => notify("session/update", { sessionId, update });
  const callId = ({ agentId, turnId, toolCallId }) => `${agentId === "main" ? "" : `${agentId}/`}${turnId}:${toolCallId}`;

  function askAboutEverything() {
    const inputs = new Map();
    wrap(AgentPermissionPolicyService, "evaluate", async (evaluate, call) => {
      if (!setup.inSession) return { policyName: "teamster", result: { kind: "deny" } };
      const verdict = await evaluate(call);
      const { name } = call.toolCall;
      if (verdict && verdict.result.kind !== "approve") return verdict;
      const routine = DEFAULT_APPROVE_TOOLS.has(name);
      if (routine && (!setup.guarded || name === "AskUserQuestion")) return verdict;
      return { policyName: "teamster", result: { kind: "ask", routine } };
    });
    wrap(AgentToolApprovalService, "requestToolApproval", function (request, call, result, origin) {
      const toolCallId = callId({ agentId: this.scopeContext.agentId, turnId: call.turnId, toolCallId: call.toolCall.id });
      inputs.set(toolCallId, call.args);
      if (result.routine) notify("_teamster/routine", { toolCallId });
      return request(call, result, origin).finally(() => inputs.delete(toolCallId));
    });
    const describe = buildPermissionToolCallUpdate;
    buildPermissionToolCallUpdate = (request) => {
      const toolCallId = callId(request);
      return { ...describe(request), toolCallId, name: request.toolName, rawInput: inputs.get(toolCallId) };
    };
  }

  function showSubagentsCalls() {
    ToolCallStarted = watched(ToolCallStarted, (call) => {
      if (call.agentId === "main") return;
      update({ ...toolCallStartToSessionUpdate(sessionId, call).update, toolCallId: callId(call), name: call.name });
    });
    ToolResultEvent = watched(ToolResultEvent, (call) => {
      if (call.agentId === "main") return;
      update({ ...toolResultToSessionUpdate(sessionId, call).update, toolCallId: callId(call) });
    });
  }

  function reportModelCalls() {
    wrap(SessionUsageService, "record", (record, agent, model, usage, source) => {
      const { inputOther: input, output, inputCacheRead: cacheRead, inputCacheCreation: cacheWrite } = usage;
      const name = model === "__kimi_env_model__" ? process.env.KIMI_MODEL_NAME : model;
      notify("_teamster/usage", { model: name, input, output, cacheRead, cacheWrite });
      return record(agent, model, usage, source);
    });
    TurnStepRetrying = watched(TurnStepRetrying, (retry) => {
      const { statusCode: status, errorMessage: message, failedAttempt: attempt, maxAttempts: attempts } = retry;
      if (retry.agentId === "main") notify("_teamster/retry", { status, message, attempt, attempts, seconds: retry.delayMs / 1000 });
    });
    TurnStepCompleted = watched(TurnStepCompleted, (step) => {
      if (step.agentId === "main") truncated = step.finishReason === "max_tokens";
    });
    wrap(AcpSession, "init", function (init) {
      sessionId = this.sessionId;
      return init();
    });
    wrap(AcpSession, "onTurnEnded", function (end, event) {
      const { reason, error, turnId } = event;
      const driver = this.driverFor(turnId);
      const stop = (stopReason) => this.settleDriver(driver, () => driver.resolve({ stopReason }));
      if (!driver || isAuthError(error) || error?.code === "provider.filtered") return end(event);
      if (error?.code === "loop.max_steps_exceeded") stop("max_turn_requests");
      else if (reason === "completed" && truncated) stop("max_tokens");
      else if (reason === "failed") {
        const data = { code: error?.code, http_status: error?.details?.statusCode };
        this.settleDriver(driver, () => driver.reject(new RequestError$1(-32603, error?.message, data)));
      } else return end(event);
      this.emitUsageUpdate();
    });
    // Kimi tells of these in the words of the answer.
    const compaction = (status) => update({ sessionUpdate: "compaction_update", compactionId: `${compactions}`, status });
    wrap(AcpSession, "onCompactionStarted", () => (compactions++, compaction("in_progress")));
    wrap(AcpSession, "onCompactionCompleted", () => compaction("completed"));
  }

  function leaveOutSettings() {
    if (!setup.projectSettings) readWorkspaceTrust = async () => false;
    if (!setup.inheritMcp) {
      readMcpJson = async () => ({});
      wrap(PluginService, "enabledMcpServers", async () => ({}));
    }
    if (!setup.inSession) runMatchedHooks = async () => [];
    if (setup.hidesProject) {
      const load = loadAgentsMdForRoots;
      loadAgentsMdForRoots = (deps, home) => load(deps, home, []);
      findAgentsMdInDir = async () => [];
    }
  }

  // The user's settings may name other models for subagents, and a saved conversation keeps its own.
  function useOnlyTheProvider() {
    const { apply } = kimiModelEnvOverlay;
    kimiModelEnvOverlay.apply = (settings, ...rest) => {
      const changed = apply(settings, ...rest);
      const model = settings.models.__kimi_env_model__;
      settings.providers = { __kimi_env__: settings.providers.__kimi_env__ };
      settings.models = { [model.model]: model };
      settings.defaultModel = model.model;
      delete settings.secondaryModel;
      return changed;
    };
  }

  function sendOnlyTheRequest() {
    wrap(AgentLLMRequesterService, "resolveRequest", (resolve, overrides) => ({
      ...resolve(overrides),
      systemPrompt: overrides.systemPrompt ?? setup.systemPrompt, // a call outside the turn may bring its own
      tools: [],
    }));
  }

  function addTimeouts() {
    const convert = acpMcpServersToConfigRecord;
    acpMcpServersToConfigRecord = (listed) => {
      const servers = convert(listed);
      for (const name in servers) if (setup.timeouts[name]) servers[name].toolTimeoutMs = setup.timeouts[name];
      return servers;
    };
  }

  if (typeof runAcpServer !== "function") return;
  const run = runAcpServer;
  runAcpServer = (...given) => {
    try {
      showSubagentsCalls();
      askAboutEverything();
      leaveOutSettings();
      reportModelCalls();
      addTimeouts();
      if (setup.systemPrompt) sendOnlyTheRequest();
      if (setup.hasProvider) useOnlyTheProvider();
      notify("_teamster/loaded", {});
    } catch (error) {
      console.error(`teamster's script does not fit this version: ${error}`);
    }
    return run(...given);
  };
}
