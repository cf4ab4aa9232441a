# shellcheck shell=bash
# Commands and options are read from --help, so they are always those of the installed tacho.

_tacho() {
    # shellcheck disable=SC2034 # _init_completion sets split
    local cur prev words cword split choices i
    _init_completion -s || return

    for ((i = 2; i < cword; i++)); do
        if [[ ${words[1]} == record && ${words[i]} == -- ]]; then
            _command_offset $((i + 1))
            return
        fi
    done

    if ((cword == 1)); then
        choices=$("$1" --help | sed -nE 's/^  ([a-z-]+)  .*/\1/p')
    elif [[ $cur == -* ]]; then
        choices=$("$1" "${words[1]}" --help 2>/dev/null | grep -oE -- '^ +(-., )?--[a-z-]+' |
            sed 's/.* //')
    else
        case $prev in
        --format) choices='perf symbols folded pprof html' ;;
        --stacks) choices='auto frame-pointers none' ;;
        --unit) choices=$(systemctl list-units --plain --no-legend --state=running 2>/dev/null |
            cut -d ' ' -f 1 | grep -x '[[:alnum:]@:._-]*') ;;
        -p | --pid) _pids; return ;;
        *) _filedir; return ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$cur")
}

complete -F _tacho tacho
