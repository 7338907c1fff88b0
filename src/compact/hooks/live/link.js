// What the OpenCode plugin and the pi extension share: calling compact, and replaying the view that it gives.
// Without an answer the last view stays, so a failure of ours never changes a request.

import { spawn, spawnSync } from "node:child_process"
import { readFileSync, statSync } from "node:fs"
import { join } from "node:path"
import { COMMAND, ENVIRONMENT, VIEWS } from "./program.js"

const PROTOCOL = 2
const QUICK_SECONDS = 10
const FEWEST_CHARS_PER_TOKEN = 2

const options = (seconds) => ({
  env: { ...process.env, ...ENVIRONMENT },
  stdio: ["pipe", "pipe", "ignore"],
  timeout: Math.round(seconds * 1000),
  killSignal: "SIGKILL",
  windowsHide: true,
})

function attempt(action) {
  try {
    return action()
  } catch {
    return undefined
  }
}

/** The answer of `compact hook A EVENT`, or undefined. */
export function ask(event, payload, seconds = QUICK_SECONDS) {
  return new Promise((resolve) => {
    const child = spawn(COMMAND[0], [...COMMAND.slice(1), event], options(seconds))
    const chunks = []
    child.on("error", () => resolve(undefined))
    child.on("exit", (code) => code === 0 || resolve(undefined))
    child.on("close", () => resolve(attempt(() => JSON.parse(Buffer.concat(chunks).toString()))))
    child.stdout.on("data", (chunk) => chunks.push(chunk))
    child.stdin.on("error", () => {})
    child.stdin.end(JSON.stringify({ protocol: PROTOCOL, ...payload }))
  }).catch(() => undefined)
}

/** For the moment when the client is about to exit, and would not wait for a promise. */
export function tell(event, payload) {
  const input = JSON.stringify({ protocol: PROTOCOL, ...payload })
  const run = () => spawnSync(COMMAND[0], [...COMMAND.slice(1), event], { ...options(QUICK_SECONDS), input })
  return attempt(() => JSON.parse(run().stdout))
}

let settings

export async function settingsFor(cwd) {
  return (settings ??= await ask("settings", { cwd }))
}

const sessions = new Map()

function storedView(id) {
  const view = attempt(() => JSON.parse(readFileSync(join(VIEWS, `${encodeURIComponent(id)}.json`), "utf8")))
  return view?.version === 1 ? view : undefined
}

function known(id) {
  if (!sessions.has(id)) sessions.set(id, { view: storedView(id) ?? {}, ask_at_tokens: 0 })
  return sessions.get(id)
}

/** `stamps` has the time of each file in milliseconds, or 0 for one that did not exist. */
const hasChanged = (stamps = {}) =>
  Object.entries(stamps).some(([path, then]) => Math.abs((attempt(() => statSync(path).mtimeMs) ?? 0) - then) >= 1)

/**
 * The messages to send. compact is asked at each prompt. Within a turn it is asked only from the policy's threshold
 * on, or if the model or a setting has changed.
 *
 * `dialect` reads and makes the client's messages: stepIds(message), which is empty unless the model wrote it;
 * usedTokens(message); toolOutput(message); userText(message), which is undefined unless the user wrote it;
 * withoutThinking(message); and blocksMessage(texts, dropped, images).
 */
export async function viewed(messages, dialect, payload) {
  const newest = messages.findLastIndex((message) => dialect.usedTokens(message) > 0)
  const step = messages.findLast((message) => dialect.stepIds(message).length)
  const session = known(payload.session_id)
  const added = messages.slice(Math.max(newest, 0))
  const addedChars = added.reduce((sum, message) => sum + dialect.toolOutput(message).length, 0)
  const tokens = (newest < 0 ? 0 : dialect.usedTokens(messages[newest])) + addedChars / FEWEST_CHARS_PER_TOKEN
  const isPrompted = dialect.userText(messages.at(-1)) !== undefined
  const isDue = isPrompted || payload.model !== session.model || hasChanged(session.stamps)
  session.model = payload.model
  if (step && (isDue || tokens >= (session.ask_at_tokens ?? Infinity))) {
    const seconds = (await settingsFor(payload.cwd))?.wait_seconds
    const facts = { ...payload, newest_ids: dialect.stepIds(step), sent_cut_id: session.sent_cut_id }
    const answer = seconds && (await ask("before-call", facts, seconds))
    // After a failure, the rest of the turn is not held up again.
    Object.assign(session, answer ?? { view: storedView(payload.session_id) ?? session.view, ask_at_tokens: null, stamps: {} })
  }
  const sent = replayed(messages, dialect, session.view)
  session.sent_cut_id = sent === messages ? "" : session.view.cut_id
  return sent
}

/** What the client's own compaction should summarise of these early messages: what the model last read of them. */
export function viewedHead(messages, dialect, id) {
  const { view } = known(id)
  const isCovered = view.cut_id && position(messages, dialect, view.first_kept) < 0
  return isCovered ? replaced(messages, dialect, view) : replayed(messages, dialect, view)
}

/** What compact wants added to the next tool result. It is given once. */
export function takeReminder(id) {
  const { reminder } = known(id)
  known(id).reminder = ""
  return reminder
}

/** The line to show the user. It is given once. */
export function takeNotice(id) {
  const { notice } = known(id)
  known(id).notice = ""
  return notice
}

/** Tells compact that a call failed. True if a cut was to blame and has been taken back, so another try will do. */
export function takeBackRefused(payload, error, status) {
  const session = known(payload.session_id)
  const answer = session.sent_cut_id && tell("call-failed", { model: session.model, ...payload, error, status })
  return Boolean(answer?.is_taken_back && Object.assign(session, answer))
}

/** The text that answers a slash command. */
export async function runCommand(payload, name, words) {
  return (await ask("command", { ...payload, name, words }))?.text ?? "compact did not answer. Run: compact doctor"
}

function position(messages, dialect, stepId) {
  return messages.findIndex((message) => dialect.stepIds(message).includes(stepId))
}

function replayed(messages, dialect, view) {
  const changedAt = position(messages, dialect, view.thinking_dropped_through)
  if (changedAt < 0) return messages
  const since = messages.findIndex((message, index) => index > changedAt && dialect.stepIds(message).length)
  const end = since < 0 ? messages.length : since
  const bare = [...messages.slice(0, end).map(dialect.withoutThinking), ...messages.slice(end)]
  const tail = position(messages, dialect, view.first_kept)
  return tail < 0 ? bare : [...replaced(bare.slice(0, tail), dialect, view), ...bare.slice(tail)]
}

function replaced(messages, dialect, view) {
  const firstStep = messages.findIndex((message) => dialect.stepIds(message).length)
  const opening = firstStep < 0 ? messages : messages.slice(0, firstStep)
  const head = opening.findIndex((message) => dialect.userText(message)?.includes(view.request)) + 1
  const texts = head || !view.request ? view.blocks : [view.request, ...view.blocks]
  return [...messages.slice(0, head), dialect.blocksMessage(texts, messages.slice(head), view.images ?? [])]
}
