# shellcheck shell=bash
# Subcommands and options come from xprof's own help, so they cannot fall behind it.
_xprof() {
	local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} choices=

	# bash splits --option=value at the equals sign.
	[ "$word" != = ] || word=
	[ "$before" != = ] || before=${COMP_WORDS[COMP_CWORD - 2]}

	if [ "$COMP_CWORD" = 1 ]; then
		choices=$("$1" --help | awk '/^  [a-z]/ { print $1 } sub(/^As in OProfile:/, "")')
	elif [[ $word == -* ]]; then
		choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]*')
	else
		case $before in
		--format) choices=$("$1" "${COMP_WORDS[1]}" --help 2>/dev/null |
			grep -oEw 'text|json|folded|flamegraph|html|pprof|speedscope|callgrind|script') ;;
		--call-graph) choices='auto dwarf fp' ;;
		--xen-source) choices='auto xenoprof vcpu' ;;
		--separate) choices='none lib kernel thread cpu all' ;;
		--merge) choices='lib cpu tid tgid unitmask all' ;;
		--guest-memory) choices='on off' ;;
		--passive-domains) choices="all $(xl list 2>/dev/null | awk 'NR > 2 { print $1 }')" ;;
		-e | --event | --events) choices='cycles instructions cache-misses branch-misses cpu-clock page-faults' ;;
		esac
	fi
	# Not compgen, which would expand what is in a guest's name.
	mapfile -t COMPREPLY < <(tr ' ' '\n' <<<"$choices" | awk -v word="$word" '
		$0 != "" && substr($0, 1, length(word)) == word' | sort -u)
}
complete -o default -F _xprof xprof
