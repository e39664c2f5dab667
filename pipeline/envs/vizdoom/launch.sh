#!/bin/sh
# ViZDoom runs this in place of its engine, through a link in a scratch folder. See engine.py.

# The engine's owner decides when to stop, so a signal to every process of a job must not end the engine first.
trap '' INT TERM USR1 USR2 HUP

for argument; do
    [ "$previous" = +viz_instance_id ] && id=$argument
    previous=$argument
done

if cd "${0%/*}" && echo "$$ $id" > keeper; then
    exec ./vizdoom "$@"
fi
# The owner has died already, and the keeper never learnt these names.
rm -f "/dev/shm/ViZDoomMQCtr$id" "/dev/shm/ViZDoomMQDoom$id"
exit 1
