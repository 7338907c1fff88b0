export const COMMAND = ["compact-cli"]
export const ENVIRONMENT = {}
