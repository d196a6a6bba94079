// Runs inside opencode (1.19.5), which saves its progress after each piece of a command's output, and drops the pieces
// that it has not come to when the command ends. So its model would not see how a test run or a build came out.
import { ChildProcess } from "node:child_process"

const SHOWN_BYTES = 50 << 10 // what the model gets by default; opencode holds twice that
const MAX_WAITS = 200 // of a millisecond or more each, in case another version's reader never lets go

// With all that waits in one piece, the reader is never more than one save behind. But it makes room by dropping whole
// pieces, so the end of a large one is kept back for its next turn.
function joinPieces(stream) {
  const { read } = stream
  let keptBack = false
  stream.read = (size) => {
    if (size !== undefined || stream.readableEncoding || stream.readableFlowing) return read.call(stream, size)
    if (keptBack) {
      keptBack = false
      process.nextTick(() => stream.emit("readable"))
      return null
    }
    const pieces = []
    for (let piece; (piece = read.call(stream)) !== null; ) pieces.push(piece)
    const joined = Buffer.concat(pieces)
    if (joined.length <= SHOWN_BYTES) return joined.length ? joined : null
    keptBack = true
    stream.unshift(joined.subarray(-SHOWN_BYTES))
    return joined.subarray(0, -SHOWN_BYTES)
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
