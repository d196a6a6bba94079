// teamster's plugin for opencode: asks the session before each tool runs. A hook that throws refuses the call.
import { readFileSync } from "node:fs"
import { connect } from "node:net"
import "./output.js"

const { port, token } = JSON.parse(readFileSync(new URL("address.json", import.meta.url), "utf8"))

function send(message) {
  return new Promise((resolve, reject) => {
    let reply = ""
    const socket = connect(port, "127.0.0.1").setEncoding("utf8")
    socket.on("data", (chunk) => {
      reply += chunk
      if (reply.endsWith("\n")) {
        resolve(reply)
        socket.end()
      }
    })
    socket.on("error", reject)
    socket.on("close", () => reject(new Error("The application could not be asked.")))
    socket.write(readFileSync(token, "utf8") + JSON.stringify(message) + "\n")
  }).then(JSON.parse)
}

export const TeamsterGate = async () => {
  await send({ hello: true })
  return {
    "shell.env": async (_, { env }) => {
      for (const name of ["TEAMSTER_UNSET", ...(process.env.TEAMSTER_UNSET?.split(" ") ?? [])]) env[name] ??= undefined
    },
    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const verdict = await send({ tool, sessionID, callID, args })
      if (verdict.allow !== true) throw new Error(verdict.reason)
      if (verdict.input) {
        // opencode runs this very object, and would not see a new one.
        for (const key of Object.keys(args)) delete args[key]
        Object.assign(args, verdict.input)
      }
    },
  }
}
