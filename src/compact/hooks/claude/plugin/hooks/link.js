// Calls Python, and notices when one of the files that it read has changed.
import { COMMAND, ENVIRONMENT } from './program.js'

const PROTOCOL = 2
const WAIT_MS = 10_000

export async function whereabouts($) {
  return {
    session_id: await $.session.id(),
    transcript_path: (await $.session.info()).transcriptPath,
    cwd: await $.session.root(),
    window_tokens: (await $.session.usage()).context.window,
  }
}

/** Python's answer, or an empty one if there is none. Its notice is shown. */
export async function ask($, event, details = {}, timeoutMs = WAIT_MS) {
  try {
    const stdin = JSON.stringify({ protocol: PROTOCOL, ...(await whereabouts($)), ...details })
    const run = await $.process.run([...COMMAND, 'hook', 'claude', event], { stdin, env: ENVIRONMENT, timeoutMs })
    const answer = JSON.parse(run.stdout)
    for (const line of answer.notice ? answer.notice.split('\n') : []) $.ui.log(line)
    return answer
  } catch {
    return {}
  }
}

export async function newestRow($, agentId) {
  return (await $.session.messages(agentId ? { agentId, last: 1 } : { last: 1 })).at(-1)?.uuid
}

/** `stamps` has the time of each file in milliseconds, or 0 for one that did not exist. */
export async function hasChanged($, stamps = {}) {
  for (const [path, then] of Object.entries(stamps)) {
    const now = (await $.fs.stat(path).catch(() => null))?.mtimeMs ?? 0
    if (Math.abs(now - then) >= 1) return true
  }
  return false
}
