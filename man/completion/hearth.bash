# bash completion for hearth. The program itself says what may come next.

_hearth() {
    local current=${COMP_WORDS[COMP_CWORD]} line=${COMP_LINE:0:COMP_POINT} words offer
    # bash splits words at ':' and '=', so take them from the line and trim the offers to match.
    read -ra words <<<"${line//=/ }"
    [[ $line == *[[:space:]=] ]] && words+=("")
    [[ $current == [:=] ]] && current=
    local before=${words[-1]%"$current"}

    COMPREPLY=()
    while IFS=$'\t' read -r offer _; do
        case $offer in
        :files | :folders)
            compopt -o filenames 2>/dev/null
            [[ $offer == :files ]] && offer=-f || offer=-d
            mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$offer" -- "$current")
            ;;
        *) COMPREPLY+=("${offer#"$before"}") ;;
        esac
    done < <("$1" --complete "${words[@]:1}" 2>/dev/null)
}

complete -F _hearth hearth
