// Follows observer.js, for `generate`. Gemini CLI (0.72.0) has no flag that leaves out its memories or the folder's tree.
observe("Config", ({ prototype }) => {
  wrap(prototype, "getSystemInstructionMemory", () => "");
  wrap(prototype, "getSessionMemory", () => "");
  wrap(prototype, "getIncludeDirectoryTree", () => false);
});

// With the model `auto`, it first asks another model whether the task takes many steps with tools. This one takes none.
observe("BaseLlmClient", ({ prototype }) => {
  const simple = { reasoning: "", model_choice: "flash", complexity_reasoning: "", complexity_score: 1 };
  wrap(prototype, "generateJson", async (run, options) => (options?.role === "utility_router" ? simple : run()));
});
