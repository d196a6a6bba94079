// Follows observer.js. MCP lets a reply cross the cancel of its call, but Qwen Code (0.24.4) takes such a reply for a
// broken connection, and drops all the server's tools for the rest of the session.
observe("McpClient", ({ prototype }) => {
  wrap(prototype, "connect", async function (run) {
    const connected = await run();
    wrap(this.client, "onerror", (fail, error) => {
      if (!error?.message?.startsWith("Received a response for an unknown message ID")) fail();
    });
    return connected;
  });
});
