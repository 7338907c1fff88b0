// compact's plugin for OpenCode. `compact install opencode` wrote it, and `compact uninstall opencode` removes it.

import { ask, takeReminder, tell, viewed, viewedHead } from "./compact/link.js"
import { ENVIRONMENT, MCP_COMMAND } from "./compact/program.js"
import { steering } from "./compact/steering.js"
import { setup } from "./compact/version2.js"

const isTyped = (part) => part.type === "text" && part.text && !part.synthetic && !part.ignored
const isReminder = (part) => part.synthetic && part.text?.startsWith("<system-reminder>")

/** The AGENTS.md of a subfolder comes with the first read there. OpenCode sees that read still, and never repeats it. */
function nestedRules({ parts }) {
  const reads = parts.filter(({ tool, state }) => tool === "read" && state?.metadata?.loaded?.length)
  return reads.flatMap(({ state }) => state.output.match(/^<system-reminder>\n[^]*<\/system-reminder>/m) ?? [])
}

function usedTokens({ info: { tokens, summary } }) {
  if (!tokens || summary) return 0
  return tokens.input + tokens.output + tokens.reasoning + tokens.cache.read + tokens.cache.write
}

function withoutItemId(part) {
  // The Responses API refuses an item's id without the reasoning that came before it.
  const entries = Object.entries(part.metadata ?? {})
  const bare = entries.map(([provider, data]) => [provider, data?.itemId ? { ...data, itemId: undefined } : data])
  return entries.length ? { ...part, metadata: Object.fromEntries(bare) } : part
}

const dialect = {
  stepIds(message) {
    const { id, role, summary, error } = message.info
    const isSent = !error || error.name === "MessageAbortedError"
    const hasContent = isSent && message.parts.some((part) => part.type === "tool" || isTyped(part))
    return role === "assistant" && !summary && (hasContent || usedTokens(message)) ? [id] : []
  },
  usedTokens,
  toolOutput: ({ parts }) => parts.map((part) => part.state?.output ?? "").join(""),
  userText: ({ info, parts }) =>
    info.role === "user" ? parts.filter(isTyped).map((part) => part.text).join("\n") : undefined,
  withoutThinking: ({ info, parts }) => ({
    info,
    parts: parts.filter((part) => part.type !== "reasoning").map(withoutItemId),
  }),
  blocksMessage(texts, dropped, images) {
    // Plan mode is stated in a reminder on the newest prompt, which may be among the dropped.
    const reminders = dropped.findLast(({ info }) => info.role === "user")?.parts.filter(isReminder) ?? []
    const info = { ...dropped[0]?.info, id: "msg_compact", role: "user" }
    const files = images.map(([mime, data]) => ({ type: "file", mime, url: `data:${mime};base64,${data}` }))
    const part = (text) => ({ type: "text", text, synthetic: true })
    return { info, parts: [...texts.map(part), ...files, ...dropped.flatMap(nestedRules).map(part), ...reminders] }
  },
}

// An error in a hook would end the user's turn.
function harmless(hooks) {
  const guard = ([name, hook]) => [name, (...input) => hook(...input).catch(() => {})]
  return Object.fromEntries(Object.entries(hooks).map(guard))
}

const server = async ({ directory, client }) => {
  const windows = new Map()
  const unprompted = new Set()
  const compacting = new Set()
  const steer = steering(client, directory)
  const hooks = harmless({
    config: async (config) => {
      config.mcp = { compact: { type: "local", command: MCP_COMMAND, environment: ENVIRONMENT }, ...config.mcp }
      await steer.addCommands(config)
    },

    event: async ({ event: { type, properties } }) => {
      if (type === "session.created" && !properties.info.parentID) unprompted.add(properties.info.id)
      // Nothing tells of a session's end, so each turn's end stands in for it.
      if (type === "session.idle") tell("session-end", { session_id: properties.sessionID })
      steer.onEvent(type, properties)
    },

    "chat.message": async ({ sessionID }, { message, parts }) => {
      const brief = unprompted.delete(sessionID) && (await ask("session-start", { cwd: directory }))?.brief
      const part = { id: `${parts.at(-1)?.id ?? "prt_"}0`, sessionID, messageID: message.id, type: "text" }
      if (brief) parts.push({ ...part, text: brief, synthetic: true })
    },

    "chat.params": async ({ sessionID, model, agent }) => {
      if (!["title", "compaction"].includes(agent)) windows.set(sessionID, model?.limit?.input || model?.limit?.context)
    },

    "tool.execute.after": async ({ sessionID }, result) => {
      const failure = result?.metadata?.exit && { session_id: sessionID, cwd: directory, output: result.output }
      const note = failure && (await ask("command-failed", failure))?.note
      if (note) result.output += `\n\n${note}`
      const reminder = typeof result?.output === "string" && takeReminder(sessionID)
      if (reminder) result.output += `\n\n${reminder}`
    },

    "experimental.session.compacting": async ({ sessionID }) => {
      compacting.add(sessionID)
    },

    "experimental.chat.messages.transform": async (_, { messages }) => {
      const id = messages[0]?.info.sessionID
      if (!id) return
      const prompt = messages.findLast(({ info }) => info.role === "user")?.info
      const facts = { session_id: id, cwd: directory, window_tokens: windows.get(id), model: prompt?.model?.modelID }
      const sent = compacting.delete(id) ? viewedHead(messages, dialect, id) : await viewed(messages, dialect, facts)
      messages.splice(0, messages.length, ...sent)
      steer.afterView(id, prompt)
    },
  })
  return {
    ...hooks,
    "command.execute.before": steer.beforeCommand,
    "chat.message": async (input, output) => {
      await steer.beforePrompt(input.sessionID, output.parts)
      await hooks["chat.message"](input, output)
    },
  }
}

// Version 1 calls `server`, and version 2 `setup`.
export default { id: "compact", server, setup }
