// Answered here, the slash commands cost no model call.
import { ask } from './link.js'
import { restoreSoon } from './undo.js'

export const OUR_COMMANDS = /^compact:/

export async function runCommand($, e, canReload) {
  const details = { command: e.command.replace(OUR_COMMANDS, ''), query: e.args, can_reload: canReload }
  const { text, needs_reload } = await ask($, 'command', details)
  if (needs_reload) restoreSoon($, true)
  return { text: text ?? 'compact did not answer. Run: compact doctor', isTextDisplayOnly: true }
}
