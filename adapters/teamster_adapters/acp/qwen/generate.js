// Follows observer.js, for `generate`. In safe mode Qwen Code (0.24.4) still sends its tools and skills, the folder's
// tree and git's status, and its one flag that leaves out more also leaves out the user's login.
observe("LlmChat", (Chat) =>
  class extends Chat {
    constructor(config, settings, introduction, ...rest) {
      super(config, settings, [], ...rest); // `generate` never resumes, so there is no other history
    }
    setTools() {}
  },
);
observe("LlmClient", ({ prototype }) => wrap(prototype, "getCachedGitStatus", () => null));
observe("Config", ({ prototype }) => {
  wrap(prototype, "getUserMemory", () => "");
  wrap(prototype, "getAutoMemoryPrompt", () => "");
});

observe("LoadedSettings", ({ prototype }) => {
  wrap(prototype, "computeMergedSettings", (run) => {
    const merged = run();
    return { ...merged, ui: { ...merged.ui, enableFollowupSuggestions: false } }; // a second model call
  });
});
