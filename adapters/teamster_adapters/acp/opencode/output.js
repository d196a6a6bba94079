// Runs inside opencode (1.19.5), which saves its progress after each piece of a command's output, and drops the pieces
// that it has not come to when the command ends. So its model would not see how a test run or a build came out.
import { ChildProcess } from "node:child_process"

const MAX_WAITS = 200 // of a millisecond or more each, in case another version's reader never lets go

// With all that waits in one piece, the reader is never more than one save behind.
function joinPieces(stream) {
  const { read } = stream
  stream.read = (size) => {
    if (size !== undefined || stream.readableEncoding) return read.call(stream, size)
    const pieces = []
    for (let piece; (piece = read.call(stream)) !== null; ) pieces.push(piece)
    return pieces.length ? Buffer.concat(pieces) : null
  }
}

// The reader removes its listener once it has handed on the last piece.
function whenRead(streams, then, waits = 0) {
  const reading = streams.some((stream) => stream.listenerCount("readable"))
  if (reading && waits < MAX_WAITS) setTimeout(whenRead, 1, streams, then, waits + 1)
  else setImmediate(setImmediate, then)
}

const { emit } = ChildProcess.prototype
ChildProcess.prototype.emit = function (name, ...given) {
  if (this.spawnargs?.[1] !== "-c") return emit.call(this, name, ...given)
  const streams = [this.stdout, this.stderr].filter(Boolean)
  if (name === "spawn") streams.forEach(joinPieces)
  if (name !== "close") return emit.call(this, name, ...given)
  whenRead(streams, () => emit.call(this, name, ...given))
  return this.listenerCount(name) > 0
}
