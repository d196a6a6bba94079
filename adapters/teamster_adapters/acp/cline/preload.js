// Runs inside Cline (3.0.76) before its own code. `setup` is put in front of it.
// Over ACP, Cline ignores images, tells no usage, and lets subagents work unasked.
// No `import` here: Bun copies a built-in module's functions when it is first imported.
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");

if (setup.bunOptions) process.env.BUN_OPTIONS = setup.bunOptions;
else delete process.env.BUN_OPTIONS;

const ownFolder = process.env.CLINE_DIR?.trim() || path.join(os.homedir(), ".cline");
const failures = [];
const wrap = (owner, name, wrapper) => {
  const original = owner[name];
  if (!original) throw new Error(`no ${name}`);
  owner[name] = function (...given) {
    return wrapper.call(this, original.bind(this), ...given);
  };
};

function hideProjectsPrograms() {
  wrap(fs, "existsSync", (exists, file) => {
    const runsCode = /[\\/]\.cline(rules)?[\\/](hooks|plugins|agents)$/.test(file);
    return (!runsCode || path.dirname(file) === ownFolder) && exists(file);
  });
}

// A subagent's file may name another provider, which would be called with a key from the user's environment.
function keepSubagentsOnTheProvider() {
  wrap(fs, "readFileSync", (read, file, ...rest) => {
    const content = read(file, ...rest);
    if (typeof content !== "string" || !/[\\/]agents[\\/][^\\/]+\.ya?ml$/i.test(file)) return content;
    return content.replace(/\b(providerId|modelId)(?=["']?\s*:)/g, "unused_$1");
  });
}

// Google's client takes a model's name with a slash for a whole path.
function mendGeminisPaths() {
  const withoutModels = /^(http:\/\/127\.0\.0\.1:\d+\/v1beta)\/(?!models\/)(?=.*:\w*generateContent)/i;
  wrap(globalThis, "fetch", (fetch, url, ...rest) => fetch(typeof url === "string" ? url.replace(withoutModels, "$1/models/") : url, ...rest));
}

// Cline drops a remote MCP server if it cannot write to the list, and a sandbox makes that read-only.
function copyServerList() {
  const folder = fs.mkdtempSync(path.join(os.tmpdir(), "cline-"));
  process.on("exit", () => fs.rmSync(folder, { recursive: true, force: true }));
  fs.copyFileSync(process.env.CLINE_MCP_SETTINGS_PATH, path.join(folder, "mcp.json"));
  process.env.CLINE_MCP_SETTINGS_PATH = path.join(folder, "mcp.json");
}

// No setting stops its call for feature flags, which a sandbox would refuse and report.
function skipFeatureFlags() {
  const isForFlags = (url) => String(url).startsWith("https://data.cline.bot/");
  wrap(globalThis, "fetch", async (fetch, url, ...rest) => (isForFlags(url) ? Response.json({}) : fetch(url, ...rest)));
}

// The bundle's files and most of its exports have generated names, so the two classes are found by their shapes.
async function classes() {
  const folder = path.dirname(Bun.main);
  const files = fs.readdirSync(folder).map((name) => path.join(folder, name));
  const isAcp = (file) => Bun.file(file).size < 100_000 && fs.readFileSync(file, "utf8").includes(" as AcpAgent}");
  const file = files.find((file) => file.endsWith(".js") && isAcp(file));
  const { AcpAgent } = await import(file);
  for (const [, imported] of fs.readFileSync(file, "utf8").matchAll(/(?:import|from)"([^"]+chunk-\w+\.js)"/g)) {
    const isCore = (each) => typeof each === "function" && Object.hasOwn(each, "create") && /readMessages/.test(each);
    const Core = Object.values(await import(imported)).find(isCore);
    if (Core) return { AcpAgent, Core };
  }
}

function leaveOutSettings(Core) {
  const configExtensions = [
    ...(setup.hidesProject ? [] : ["rules", "skills", "workflows"]),
    ...(setup.guarded || !setup.inheritMcp ? [] : ["plugins"]), // a plugin can approve a call, or bring a server
    ...(setup.inSession ? ["hooks"] : []),
  ];
  wrap(Core, "create", async (create, options) => {
    const core = await create(options);
    wrap(core, "start", (start, input) => start({ ...input, localRuntime: { ...input.localRuntime, configExtensions } }));
    return core;
  });
}

function sessionHooks(conn, session) {
  const update = (update) => conn.sessionUpdate({ sessionId: session.id, update });
  const described = ({ toolCallId, toolName }, input) => ({ toolCallId, title: toolName, rawInput: input });
  return {
    async beforeTool({ snapshot, toolCall, input }) {
      if (!snapshot.parentAgentId) return;
      const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, name: kind, kind }));
      const asked = conn.requestPermission({ sessionId: session.id, toolCall: described(toolCall, input), options });
      const answer = await asked.catch(() => {});
      if (answer?.outcome.optionId !== "allow_once") return { skip: true, reason: "User rejected the tool call" };
    },
    beforeModel({ snapshot }) {
      if (!snapshot.parentAgentId) session.truncated = false;
    },
    async afterModel({ snapshot, assistantMessage, finishReason }) {
      const { inputTokens = 0, outputTokens: output, cacheReadTokens: cacheRead = 0, cacheWriteTokens: cacheWrite = 0, cost } = assistantMessage.metrics ?? {};
      const input = Math.max(0, inputTokens - cacheRead - cacheWrite);
      if (!snapshot.parentAgentId) session.truncated = finishReason === "max-tokens";
      if (inputTokens || output) await conn.extNotification("_teamster/usage", { model: assistantMessage.modelInfo?.id, input, output, cacheRead, cacheWrite, cost });
    },
  };
}

// Cline keeps only the message of a provider's error, and the status and the code tell its kind.
function watchFailures() {
  wrap(globalThis, "fetch", async (fetch, ...given) => {
    const response = await fetch(...given);
    if (response.status >= 400) {
      const body = await response.clone().text().catch(() => "");
      failures.unshift({ status: response.status, body });
      failures.splice(8);
    }
    return response;
  });
}

function withStatus(error) {
  const words = JSON.stringify(error.data?.message ?? "").slice(1, -1);
  const failure = words && failures.find(({ body }) => body.includes(words));
  if (failure) error.data = { ...error.data, http_status: failure.status, body: failure.body.slice(0, 2000) };
  throw error;
}

function extend(agent) {
  wrap(agent, "initialize", async function (initialize, params) {
    await this.conn.extNotification("_teamster/loaded", {});
    return initialize(params);
  });
  wrap(agent, "buildConfig", async function (build, session) {
    const config = { ...(await build(session)), hooks: sessionHooks(this.conn, session) };
    if (setup.systemPrompt) config.systemPrompt = setup.systemPrompt;
    return setup.inSession ? config : { ...config, enableTools: false, enableSpawnAgent: false };
  });
  wrap(agent, "ensureSessionManager", async (ensure, session, ...rest) => {
    const isNew = !session.sessionManager;
    session.autoApproveTools = false;
    const history = await ensure(session, ...rest);
    if (isNew) wrap(session.sessionManager, "send", (send, turn) => send({ ...turn, userImages: session.images }));
    return history;
  });
  wrap(agent, "prompt", async function (prompt, params) {
    const session = this.sessions.get(params.sessionId) ?? {};
    const images = params.prompt.filter((block) => block.type === "image");
    session.images = images.map(({ mimeType, data }) => `data:${mimeType};base64,${data}`);
    session.truncated = false;
    // Cline ends a turn at once if it has no text.
    const blank = images.length && !params.prompt.some((block) => block.text) ? [{ type: "text", text: "(image)" }] : [];
    const ended = prompt({ ...params, prompt: [...blank, ...params.prompt] });
    const result = await ended.catch((error) => (session.truncated ? { stopReason: "end_turn" } : withStatus(error)));
    return session.truncated && result.stopReason === "end_turn" ? { stopReason: "max_tokens" } : result;
  });
}

try {
  if (!setup.projectSettings) hideProjectsPrograms();
  if (setup.sandboxed) copyServerList();
  if (setup.sandboxed) skipFeatureFlags();
  if (setup.hasProvider) keepSubagentsOnTheProvider();
  if (setup.hasProvider) mendGeminisPaths();
  watchFailures();
  const { AcpAgent, Core } = await classes();
  leaveOutSettings(Core);
  extend(AcpAgent.prototype);
} catch (error) {
  console.error(`teamster's script does not fit this version: ${error}`);
}
