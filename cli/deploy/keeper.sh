#!/bin/sh
# Keeps a kfleet agent running where there is no systemd. It uses the files beside it.
cd "$(dirname "$0")" || exit
echo $$ >keeper.pid
agent='' stopping=''
trap 'stopping=yes; kill "$agent" 2>/dev/null' TERM INT
trap '' HUP

while [ -z "$stopping" ]; do
    [ -z "$(find agent.log -size +10240k 2>/dev/null)" ] || mv agent.log agent.log.old
    "$PWD/kfleet" agent --config agent.yaml --state state >>agent.log 2>&1 &
    agent=$!
    [ -z "$stopping" ] || kill "$agent"
    wait "$agent"
    [ $? != 4 ] || break # its key was refused
    agent=''
    sleep 2 &
    pause=$!
    [ -n "$stopping" ] || wait "$pause"
    kill "$pause" 2>/dev/null
done
wait # a signal cuts the first one short
rm -f keeper.pid
