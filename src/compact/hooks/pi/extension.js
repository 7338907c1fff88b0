// compact's extension for pi. `compact install pi` wrote it, and `compact uninstall pi` removes it.

import { resolve } from "node:path"
import { ask, runCommand, settingsFor, takeBackRefused, takeNotice, takeReminder, tell } from "./link.js"
import { viewed, viewedHead } from "./link.js"

const TOOL_SECONDS = 120

const blocksOf = ({ content }) => (Array.isArray(content) ? content : [{ type: "text", text: content ?? "" }])
const textOf = (message) => blocksOf(message).flatMap((block) => block.text ?? []).join("\n")
const imageBlock = ([mimeType, data]) => ({ type: "image", mimeType, data })
const usedTokens = ({ usage }) => (usage ? usage.input + usage.output + usage.cacheRead + usage.cacheWrite : 0)

// The Responses API refuses an item's id without the reasoning that came before it. pi stores "CALL|ITEM".
const callId = (id) => id.split("|")[0]

function withoutItemId(block, api) {
  if (block.type === "toolCall") return { ...block, id: callId(block.id) }
  return api?.includes("responses") ? { ...block, textSignature: undefined } : block
}

const dialect = {
  stepIds(message) {
    const hasFailed = ["error", "aborted"].includes(message.stopReason)
    const isStep = message.role === "assistant" && (!hasFailed || usedTokens(message))
    return isStep ? [message.responseId, `at-${message.timestamp}`].filter(Boolean) : []
  },
  usedTokens,
  toolOutput: (message) => (message.role === "toolResult" ? textOf(message) : ""),
  userText: (message) => (message.role === "user" ? textOf(message) : undefined),
  withoutThinking(message) {
    if (message.role === "toolResult") return { ...message, toolCallId: callId(message.toolCallId) }
    if (message.role !== "assistant") return message
    const kept = blocksOf(message).filter((block) => block.type !== "thinking")
    return { ...message, content: kept.map((block) => withoutItemId(block, message.api)) }
  },
  blocksMessage(texts, _dropped, images) {
    const content = [...texts.map((text) => ({ type: "text", text })), ...images.map(imageBlock)]
    return { role: "user", content, timestamp: 0 }
  },
}

const withPromptChanges = {
  ...dialect,
  blocksMessage: (texts, dropped, ...rest) => [
    dialect.blocksMessage(texts, dropped, ...rest),
    ...dropped.filter(({ role }) => role === "system"),
  ],
}

function describe({ sessionManager, cwd, model }) {
  const path = sessionManager.getSessionFile()
  const session_id = sessionManager.getSessionId()
  return { session_id, transcript_path: path && resolve(path), cwd, window_tokens: model?.contextWindow, model: model?.id }
}

function show({ hasUI, ui }, text) {
  if (text) hasUI ? ui.notify(`compact: ${text}`, "info") : console.error(`compact: ${text}`)
}

export default async function (pi) {
  for (const tool of (await settingsFor(process.cwd()))?.tools ?? []) {
    pi.registerTool({
      ...tool,
      label: tool.name,
      async execute(_id, input, _signal, _onUpdate, context) {
        const answer = await ask("tool", { ...describe(context), name: tool.name, arguments: input }, TOOL_SECONDS)
        if (answer?.text === undefined) throw new Error(answer?.error ?? "compact did not answer.")
        const images = answer.image ? [imageBlock(answer.image)] : []
        return { content: [{ type: "text", text: answer.text }, ...images], details: {} }
      },
    })
  }

  for (const { name, description } of (await settingsFor(process.cwd()))?.commands ?? []) {
    const handler = async (words, context) => show(context, await runCommand(describe(context), name, words))
    pi.registerCommand(name, { description, handler })
  }

  // With these words pi takes the error for a passing one, and tries again.
  pi.on("message_end", ({ message }, context) => {
    const session = describe(context)
    if (message.stopReason !== "error" || !takeBackRefused(session, message.errorMessage)) return
    show(context, takeNotice(session.session_id))
    return { message: { ...message, errorMessage: "Provider returned error for a request with a cut" } }
  })

  pi.on("tool_result", ({ content }, context) => {
    const text = takeReminder(context.sessionManager.getSessionId())
    if (text) return { content: [...content, { type: "text", text }] }
  })

  pi.on("tool_result", async ({ toolName, isError, content }, context) => {
    if (toolName !== "bash" || !isError) return
    const text = (await ask("command-failed", { ...describe(context), output: textOf({ content }) }))?.note
    if (text) return { content: [...content, { type: "text", text }] }
  })

  pi.on("before_agent_start", async (_, context) => {
    if (context.sessionManager.getBranch().some((entry) => entry.type === "message")) return
    const brief = (await ask("session-start", { cwd: context.cwd }))?.brief
    if (brief) return { message: { customType: "compact", content: brief, display: false } }
  })

  // Where pi has messages that change its prompt, a plain `context` handler would move them all to the front.
  pi.on(pi.appendUsage ? "context_with_system" : "context", async ({ messages }, context) => {
    const session = describe(context)
    if (!session.transcript_path) return
    const start = messages[0]?.role === "system" ? 1 : 0
    const sent = await viewed(messages.slice(start), withPromptChanges, session)
    show(context, takeNotice(session.session_id))
    return { messages: [...messages.slice(0, start), ...sent.flat()] }
  })

  // pi would summarise its whole history, which after many cuts fits no window.
  pi.on("session_before_compact", ({ preparation }, context) => {
    const id = context.sessionManager.getSessionId()
    const whole = [...preparation.messagesToSummarize, ...preparation.turnPrefixMessages]
    const seen = viewedHead(whole, dialect, id)
    if (seen.length !== whole.length) {
      Object.assign(preparation, { messagesToSummarize: seen, turnPrefixMessages: [], isSplitTurn: false })
    }
  })

  pi.on("session_shutdown", (_, context) => {
    const session = describe(context)
    if (session.transcript_path) tell("session-end", session)
  })
}
