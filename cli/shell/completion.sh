# shellcheck shell=bash
# Completion for kfleet. `kfleet completion` adds _kfleet_flags, whose entries are
# "COMMAND:--FLAG" or "COMMAND:--FLAG VALUE". Where this offers nothing, bash offers files.

_kfleet() {
    local word=$2 previous=$3 first=1 entry name value words=()
    [[ ${COMP_WORDS[first]} == --config ]] && first=3
    [[ ${COMP_WORDS[2]-} == = ]] && first=4
    [[ ${COMP_WORDS[first]-} == help ]] && first=$((first + 1))
    COMPREPLY=()
    ((COMP_CWORD < first)) && return
    local typed="${COMP_WORDS[*]:first:COMP_CWORD-first}"
    typed=${typed:+$typed }
    [[ $typed == *" -- "* ]] && return
    [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}

    # shellcheck disable=SC2154
    for entry in "${_kfleet_flags[@]}"; do
        name="${entry%%:*} " entry=${entry#*:}
        if [[ $typed != "$name"* ]]; then
            [[ $name == "$typed"* ]] && name=${name#"$typed"} && words+=("${name%% *}")
        elif [[ $entry == "$previous "* ]]; then
            # Of a value such as N|sweep, the words in lower case stand for themselves.
            value=${entry#* } words=()
            while read -rd '|' name; do
                [[ $name == *[[:upper:]]* ]] || words+=("$name")
            done <<<"$value|"
            break
        elif [[ $word == -* ]]; then
            words+=("${entry%% *}")
        fi
    done
    [[ -z $typed && $word == -* ]] && words=(--config --help --version)
    mapfile -t COMPREPLY < <(compgen -W "${words[*]}" -- "$word" | sort -u)
}

complete -o default -F _kfleet kfleet
