// OpenCode 2 runs plugins in a service that cannot draw. That part leaves its lines in a file, and this one shows them.

import { appendFileSync, mkdirSync, readFileSync, rmSync } from "node:fs"
import { join } from "node:path"
import { VIEWS } from "./program.js"

const LOOK_MS = 400
const TOAST_MS = 10_000

const fileOf = (sessionID) => join(VIEWS, `${encodeURIComponent(sessionID)}.txt`)

export function leaveForScreen(sessionID, text) {
  if (!text) return
  mkdirSync(VIEWS, { recursive: true, mode: 0o700 })
  appendFileSync(fileOf(sessionID), `${text}\n`, { mode: 0o600 })
}

function show(ui) {
  const { sessionID } = ui.router.current()
  try {
    const message = readFileSync(fileOf(sessionID), "utf8").trim()
    rmSync(fileOf(sessionID))
    if (message.includes("\n")) void ui.dialog.alert({ title: "compact", message })
    else ui.toast.show({ title: "compact", message, variant: "info", duration: TOAST_MS })
  } catch {
    // There is nothing to show.
  }
}

export default {
  id: "compact.screen",
  setup({ ui }) {
    const timer = setInterval(() => show(ui), LOOK_MS)
    return () => clearInterval(timer)
  },
}
