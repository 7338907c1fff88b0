// For OpenCode 1: the slash commands, the lines on screen, and going on after the provider has refused a cut.

import { runCommand, settingsFor, takeBackRefused, takeNotice } from "./link.js"

const TOAST_MS = 10_000
// A command's answer waits until the screen has dealt with the error that ends the command.
const AFTER_ERROR_MS = 700
const MS_PER_LINE = 1_500

export function steering(client, cwd) {
  const prompts = new Map()
  const refused = new Set()
  const show = (message) => {
    const duration = TOAST_MS + MS_PER_LINE * message?.split("\n").length
    if (message) client.tui.showToast({ body: { title: "compact", message, variant: "info", duration } }).catch(() => {})
  }

  /** Only an error keeps a command from the model. */
  async function beforeCommand({ command, sessionID, arguments: words }) {
    if (!command.startsWith("compact:")) return
    setTimeout(show, AFTER_ERROR_MS, await runCommand({ session_id: sessionID, cwd }, command, words))
    throw new Error("compact has answered this command.")
  }

  return {
    beforeCommand,

    /** Until the screen has loaded its list of commands, it sends one as a prompt. */
    async beforePrompt(sessionID, parts) {
      const [, command = "", words] = parts[0]?.text?.match(/^\/(compact:[a-z]+)(?:\s([^]*))?$/) ?? []
      await beforeCommand({ command, sessionID, arguments: words })
    },

    async addCommands(config) {
      const commands = (await settingsFor(cwd))?.commands ?? []
      const ours = commands.map(({ name, description }) => [name, { description, template: `/${name}` }])
      config.command = { ...Object.fromEntries(ours), ...config.command }
    },

    afterView(id, prompt) {
      prompts.set(id, prompt)
      show(takeNotice(id))
    },

    onEvent(type, { sessionID: id, error }) {
      if (type === "session.error" && error?.name === "APIError") {
        const { message, statusCode } = error.data
        if (takeBackRefused({ session_id: id, cwd }, message, statusCode)) refused.add(id)
        show(takeNotice(id))
      }
      if (type === "session.idle" && refused.delete(id)) {
        const { agent, model } = prompts.get(id)
        const parts = [{ type: "text", text: "The last request failed. Go on.", synthetic: true }]
        client.session.promptAsync({ path: { id }, body: { agent, model, variant: model.variant, parts } }).catch(() => {})
      }
    },
  }
}
