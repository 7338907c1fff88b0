// Each running subagent has a loop of its own, and is cut like the main conversation.
import { giveUp, newLoop } from './loops.js'

// Without one of these it could not get dropped text back.
const RECALLING_TOOL = /"name":"(Bash|PowerShell|mcp__plugin_compact_compact__recall)"/

const running = new Map()

export const subagentLoop = agentId => running.get(agentId)

/** A fork's transcript lacks the conversation that it began with. It, and a teammate, keep the client's compaction. */
export async function startedLoop($, agentId, notes) {
  if (!running.has(agentId)) {
    const agent = (await $.agent.list()).find(({ id }) => id === agentId)
    if (agent?.kind !== 'local_agent' || agent.type === 'fork') return undefined
    const about = { agent_id: agentId, window_tokens: agent.contextWindowSize ?? 0 }
    running.set(agentId, { ...newLoop(), agentId, about, notes, title: agent.description, canRecall: false })
  }
  return running.get(agentId)
}

/** The loop that sends this request, if it is a subagent's. */
export function senderOf({ init }) {
  const loop = running.get(init?.headers?.['x-claude-code-agent-id'])
  if (loop && typeof init.body === 'string') loop.canRecall ||= RECALLING_TOOL.test(init.body)
  return loop
}

export async function endLoop($, agentId) {
  const loop = running.get(agentId)
  if (!loop) return
  // A refused cut stays in its transcript, so it must be bypassed if the subagent is resumed.
  if (!loop.requests.bypass) running.delete(agentId)
  await giveUp($, loop, loop.cut, 'the subagent ended first')
  await loop.stopSummary?.()
}
