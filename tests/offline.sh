#!/bin/sh
# Runs a command with loopback as its only network, where Linux allows that; elsewhere runs it as it is.
[ "$(id -u)" = 0 ] && flags=-n || flags=-rn
if unshare $flags ip link set lo up 2>/dev/null; then
    exec unshare $flags sh -c 'ip link set lo up && exec "$@"' sh "$@"
fi
exec "$@"
