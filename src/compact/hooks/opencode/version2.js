// The part of compact's plugin that OpenCode 2 runs.

import { ask, runCommand, settingsFor, takeBackRefused, takeNotice, takeReminder, tell } from "./link.js"
import { viewed, viewedHead } from "./link.js"
import { leaveForScreen } from "./tui.js"

const TOOL_SECONDS = 120
const TURN_ENDS = /^session\.execution\.(succeeded|failed|interrupted)$/

const textPart = (text) => ({ type: "text", text })
const textOf = ({ content }) => content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n")
const isModeReminder = (message) => message.role === "user" && /^\s*<system-reminder>[^]*plan mode/i.test(textOf(message))

function withoutItemId(part) {
  // The Responses API refuses an item's id without the reasoning that came before it.
  const entries = Object.entries(part.providerMetadata ?? {})
  const bare = entries.map(([provider, { itemId, ...data }]) => [provider, data])
  return entries.length ? { ...part, providerMetadata: Object.fromEntries(bare) } : part
}

/** A request's messages lack their usage, and do not say who wrote them. The stored ones have both. */
function dialectOf(stored) {
  const byId = new Map(stored.map((message) => [message.id, message]))
  const newestMedia = (messages) =>
    messages.findLast(({ id }) => byId.get(id)?.type === "user")?.content.filter(({ type }) => type !== "text") ?? []
  return {
    stepIds: ({ id, role }) => (role === "assistant" && byId.get(id)?.type === "assistant" ? [id] : []),
    usedTokens({ id, role }) {
      const used = role === "assistant" && byId.get(id)?.tokens
      return used ? used.input + used.output + used.reasoning + used.cache.read + used.cache.write : 0
    },
    toolOutput: ({ role, content }) => (role === "tool" ? JSON.stringify(content) : ""),
    userText: (message) => (byId.get(message.id)?.type === "user" ? textOf(message) : undefined),
    withoutThinking: (message) => ({
      ...message,
      content: message.content.filter((part) => part.type !== "reasoning").map(withoutItemId),
    }),
    // OpenCode states a changed instruction or mode only once.
    blocksMessage: (texts, dropped, images) => [
      { role: "user", content: [...texts.map(textPart), ...(images.length ? newestMedia(dropped) : [])] },
      ...dropped.filter(isModeReminder).slice(-1),
      ...dropped.filter(({ role }) => role === "system"),
    ],
  }
}

// An error in a hook would end the user's turn.
const harmless = (hook) => (event) => hook(event).catch(() => {})

export async function setup({ location: { directory: cwd }, session, tool, model, event, command }) {
  const served = new Set()

  const rewriting = (view) =>
    harmless(async (request) => {
      const stored = await session.context({ sessionID: request.sessionID })
      // What a provider's own compaction left is encrypted, so no block can stand for it.
      const fixed = stored[0]?.type === "compaction" ? (stored[0].native?.messages?.length ?? 0) : 0
      const sent = await view(request.messages.slice(fixed), dialectOf(stored), request)
      request.messages = [...request.messages.slice(0, fixed), ...sent.flat().filter(({ content }) => content.length)]
    })

  async function turnView(messages, dialect, { sessionID, model: { id, providerID } }) {
    served.add(sessionID)
    const limit = (await model.list()).data.find((known) => known.id === id && known.providerID === providerID)?.limit
    const facts = { session_id: sessionID, cwd, window_tokens: limit?.input || limit?.context, model: id }
    const sent = await viewed(messages, dialect, facts)
    await harmless(async () => leaveForScreen(sessionID, takeNotice(sessionID)))()
    return sent
  }
  const sideView = (messages, dialect, { sessionID }) => viewedHead(messages, dialect, sessionID)

  await session.hook("context", rewriting(turnView))
  await session.hook("compaction", rewriting(sideView))
  await session.hook("generate", rewriting(sideView))

  await session.hook(
    "prompt",
    harmless(async ({ sessionID }) => {
      if (served.has(sessionID) || (await session.get({ sessionID })).parentID) return
      served.add(sessionID)
      if ((await session.context({ sessionID })).some(({ type }) => ["user", "compaction"].includes(type))) return
      const text = (await ask("session-start", { cwd }))?.brief
      if (text) await session.synthetic({ sessionID, text, description: "Notes from compact", resume: false })
    }),
  )

  await tool.hook(
    "execute.after",
    harmless(async (call) => {
      const text = call.status === "completed" && call.result.content && takeReminder(call.sessionID)
      if (!text) return
      const { content } = call.result
      call.result = { ...call.result, content: [...(Array.isArray(content) ? content : [textPart(content)]), textPart(text)] }
    }),
  )

  await session.hook(
    "retry",
    harmless(async (failure) => {
      const { sessionID, error } = failure
      if (!takeBackRefused({ session_id: sessionID, cwd }, error.message, error.status)) return
      failure.decision = { retry: true, delay: 0 }
      leaveForScreen(sessionID, takeNotice(sessionID))
    }),
  )

  const commands = (await settingsFor(cwd))?.commands ?? []
  await command.transform((editor) => {
    for (const { name, description } of commands) {
      const execute = async ({ sessionID, prompt }) =>
        leaveForScreen(sessionID, await runCommand({ session_id: sessionID, cwd }, name, prompt.text))
      editor.add({ name, description, execute })
    }
  })

  const tools = (await settingsFor(cwd))?.tools ?? []
  await tool.transform((editor) => {
    for (const { name, description, parameters } of tools) {
      async function execute(input, { sessionID }) {
        const answer = await ask("tool", { session_id: sessionID, cwd, name, arguments: input }, TOOL_SECONDS)
        return { content: answer?.text ?? answer?.error ?? "compact did not answer." }
      }
      editor.add({ name, description, input: parameters, options: { codemode: false }, execute })
    }
  })

  // Nothing tells of a session's end, so each turn's end stands in for it.
  const stopped = new AbortController()
  harmless(async () => {
    for await (const { type, data } of event.subscribe({ signal: stopped.signal })) {
      if (TURN_ENDS.test(type) && served.has(data.sessionID)) tell("session-end", { session_id: data.sessionID })
    }
  })()
  return () => stopped.abort()
}
