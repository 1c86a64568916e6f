#!/bin/sh
# What `kfleet deploy` does on a host. It sets the variables below, and calls one function.
# Facts go to stdout as NAME=VALUE lines.
set -eu
: "${name:?}" "${mode=}" "${sudo=}" "${token=}" "${lock_seconds=}"
PATH=$PATH:/usr/sbin:/sbin
export XDG_RUNTIME_DIR="${XDG_RUNTIME_DIR:-/run/user/$(id -u)}"
# A home may be shared by many hosts, so all that goes there bears this one's name.
base=$HOME/.local/share/kfleet/hosts/$name
user_unit=kfleet-agent-$(echo "$name" | tr @ _).service
user_units=$HOME/.config/systemd/user

locate() {
    folder=$base key=$base/agent.yaml lock=$HOME/.kfleet-deploy-$name
    case $mode in
    system)
        folder=/opt/kfleet/bin key=/etc/kfleet/agent.yaml unit=kfleet-agent.service
        service=/etc/systemd/system/$unit lock=/run/kfleet-deploy
        ;;
    user) unit=$user_unit service=$user_units/$user_unit ;;
    *) service=$base/keeper.sh ;;
    esac
    executable=$folder/kfleet before=$folder/before
}
locate

has() { command -v "$1" >/dev/null; }
briefly() { if has timeout; then timeout 30 "$@"; else "$@"; fi; }
as_owner() { if [ "$mode" = system ] && [ -n "$sudo" ]; then sudo -n "$@"; else "$@"; fi; }
control() { as_owner systemctl "--$mode" "$@"; }

# The lock is a link to "TOKEN PID EXPIRY WHO". It holds while the sshd process of its connection
# lives, so a deploy that is killed frees it. The expiry is for a connection that falls silent.
is_held() {
    [ $# -gt 3 ] && { [ -d "/proc/$2" ] || kill -0 "$2" 2>/dev/null; } && [ "$(date +%s)" -lt "$3" ]
}

# Every call takes or renews it first. A dry run has no token.
lock() {
    [ -n "$token" ] || return 0
    sshd=$(sed -n 's/^PPid:[[:space:]]*//p' "/proc/$PPID/status")
    from=${SSH_CLIENT:-elsewhere}
    ours="$token $sshd $(($(date +%s) + lock_seconds)) $(id -un || id -u) from ${from%% *}"
    ! as_owner ln -sn "$ours" "$lock" 2>/dev/null || return 0
    # The connection of a deploy that has just been killed takes a moment to end.
    for tries_left in 3 2 1 0; do
        held=$(readlink "$lock") || true
        # shellcheck disable=SC2086
        if [ "${held%% *}" = "$token" ] || ! is_held $held; then break; fi
        if [ $tries_left = 0 ]; then
            echo "another deploy is at work there, by ${held#* * * }; try again when it has ended" >&2
            exit 75
        fi
        sleep 1
    done
    as_owner ln -sfn "$ours" "$lock"
}

unlock() { as_owner rm -f "$lock"; }

# The id alone could be another process's by now.
keeper_runs() {
    keeper=$(cat "$base/keeper.pid" 2>/dev/null) &&
        tr '\0' '\n' 2>/dev/null <"/proc/$keeper/cmdline" | grep -qxF "$service"
}

is_running() {
    if [ "$mode" = process ]; then keeper_runs; else control --quiet is-active "$unit"; fi
}

choose_mode() {
    if [ -e "$base/keeper.sh" ] || [ ! -d /run/systemd/system ]; then
        mode=process
    elif [ -e "$user_units/$user_unit" ]; then
        mode=user
    elif [ "$(id -u)" = 0 ]; then
        mode=system
    elif sudo -n true 2>/dev/null; then
        mode=system sudo=yes
    elif systemctl --user show-environment >/dev/null 2>&1; then
        mode=user
    else
        mode=process
    fi
    locate
}

# Changes nothing but the lock. The service's file goes last, as it has many lines.
survey() {
    choose_mode
    lock
    printf '%s\n' "mode=$mode" "sudo=$sudo" "hostname=$(uname -n)"
    briefly nvidia-smi --query-gpu=name --format=csv,noheader 2>/dev/null |
        sed -n 's/^\(NVIDIA\|Tesla\|Quadro\|GeForce\)/gpu=&/p'
    [ ! -e /dev/kfd ] && [ ! -e /dev/nvidiactl ] || echo driver=yes
    [ ! -x "$executable" ] || echo executable=yes
    [ ! -d "$before" ] || echo unfinished=yes
    if is_running; then
        echo running=yes
        [ "$mode" != process ] && ! control --quiet is-enabled "$unit" || echo enabled=yes
    fi
    as_owner cat "$key" 2>/dev/null |
        sed -n 's/^\(coordinator\|coordinator_key\|name\): "\(.*\)"$/\1=\2/p'
    [ ! -e "$service" ] || { echo service: && cat "$service"; }
}

# check_python PYTHON [NAME=VALUE]...: as another user, if the service will not be this one.
check_python() {
    python=$1
    shift
    [ "$mode" = system ] || case $python in \~/*) python=$HOME${python#?} ;; esac
    set -- env "$@" "$python" -B -c \
        'import importlib.util as u; print("torch=yes" if u.find_spec("torch") else "")'
    if [ "$mode" = system ]; then
        user=kfleet-agent
        id "$user" >/dev/null 2>&1 || user=nobody
        set -- setpriv --reuid "$user" --regid "$(id -g "$user")" --init-groups "$@"
        [ -z "$sudo" ] || set -- sudo -n "$@"
    fi
    cd / && briefly "$@"
}

linger() {
    [ -e "/var/lib/systemd/linger/$(id -un)" ] || loginctl --no-ask-password enable-linger
}

try() { briefly "$1" --version >/dev/null; }

# stage UPLOAD, with the lines for systemd-sysusers on stdin. A running agent is not disturbed.
stage() {
    umask 077
    if [ "$mode" = system ]; then
        umask 022
        grep ' kfleet-agent ' | as_owner systemd-sysusers - >/dev/null
        as_owner mkdir -p /etc/kfleet
    fi
    as_owner mkdir -p "$folder" "$(dirname "$service")"
    as_owner install -m 755 "$1" "$executable.new"
    # What a run that was cut short saved is the last that is known to work.
    [ ! -d "$before" ] || return 0
    as_owner install -d -m 700 "$before.new"
    for file in "$executable" "$service" "$key"; do
        ! as_owner test -e "$file" || as_owner cp -p "$file" "$before.new"
    done
    as_owner mv "$before.new" "$before"
}

# make_key FLAG...: prints the public half.
make_key() {
    as_owner "$executable.new" agent-key "$key" "$@"
    [ "$mode" != system ] || as_owner chmod 600 "$key"
}

# A new key is enrolled, so going back must not lose it.
keep_key() { as_owner cp -p "$key" "$before"; }

# Before the swap. The key's file may name another address by now.
abandon() {
    as_owner rm -f "$executable.new"
    ! as_owner test -e "$before/agent.yaml" || as_owner cp -p "$before/agent.yaml" "$key"
}

stop() {
    if [ "$mode" != process ]; then
        control stop "$unit" 2>/dev/null || ! is_running
    elif keeper_runs; then
        kill "$keeper"
        tenths=0
        while keeper_runs; do
            tenths=$((tenths + 1))
            [ "$tenths" -lt 300 ] || kill -s KILL -- "-$keeper"
            sleep 0.1
        done
    fi
}

# Whether it works is for the coordinator to say.
start() {
    if [ "$mode" = process ]; then
        setsid sh "$service" </dev/null >/dev/null 2>&1 &
    else
        control daemon-reload
        control --quiet enable "$unit"
        control --no-block start "$unit"
    fi
}

# With the service's file on stdin.
swap() {
    as_owner tee "$service.new" >/dev/null
    as_owner chmod 644 "$service.new"
    stop
    as_owner mv "$executable.new" "$executable"
    as_owner mv "$service.new" "$service"
    start
}

last_words() {
    case $mode in
    system) as_owner journalctl -q -o cat -n 3 -u "$unit" ;;
    user) journalctl -q -o cat -n 3 --user-unit "$unit" ;;
    *) tail -n 3 "$base/agent.log" ;;
    esac
}

tidy() { as_owner rm -rf "$before" "$before.new" "$executable.new" "$service.new"; }

retire() {
    stop
    [ "$mode" = process ] || control --quiet disable "$unit" 2>/dev/null || true
}

# roll_back RESTART: a first installation leaves only its key.
roll_back() {
    retire
    for file in "$executable" "$service" "$key"; do
        as_owner rm -f "$file"
        saved=$before/${file##*/}
        ! as_owner test -e "$saved" || as_owner cp -p "$saved" "$file"
    done
    tidy
    if [ -n "$1" ]; then start; elif [ "$mode" != process ]; then control daemon-reload; fi
}

remove() {
    retire
    tidy
    as_owner rm -f "$executable" "$service" "$key"
    if [ "$mode" = system ]; then
        as_owner rm -rf /var/lib/kfleet-agent
        as_owner rmdir "$folder" /opt/kfleet 2>/dev/null || true
    else
        chmod -R u+w "$base" 2>/dev/null || true
        rm -rf "$base"
    fi
    [ "$mode" = process ] || control daemon-reload
}
