# This runs ahead of the commands of each page of the manual, in an empty folder.
set -o pipefail

# What never ends by itself counts as run once it has printed something.
berth() {
	case " $* " in
	" serve "*) command berth server stop && started "$@" ;;
	" device run "*) BERTH_HOME=$HOME/device${#stop_later[@]} started "$@" && stop_later+=("$!") ;;
	" term "* | *" -t "* | *" --follow "*) read -rn1 < <(exec berth "$@") && kill $! ;;
	*) command berth "$@" ;;
	esac || {
		# A status alone would be lost in `export A=$(berth …)`.
		echo "berth $*" >>"$HOME/failed"
		return 1
	}
}

# started leaves a command running once it has said that it is ready.
started() {
	local said line
	exec {said}< <(exec berth "$@" 2>&1)
	while read -ru "$said" line; do
		echo "$line"
		case $line in *"is serving"* | *connected*) return ;; esac
	done
	return 1
}

curl() {
	if [ "$1" = -N ]; then
		read -r _ status _ < <(exec curl -sS -D - "$@") && kill $! && [ "$status" = 200 ]
	else
		command curl -sS --fail-with-body "$@"
	fi
}

ran() {
	if [ "$1" != 0 ] || [ -e "$HOME/failed" ]; then
		echo "FAILED: $2"
		exit 1
	fi
}

with_token() {
	url=$(berth server status --json | jq -r .url)
	auth="Authorization: Bearer $(cat "$BERTH_HOME/admin.token")"
}

in_repository() {
	git init -q . && git add . && git commit -qm first
}

stop_later=()
trap 'kill "${stop_later[@]}" 2>/dev/null' EXIT

mkdir "$HOME/bin"
PATH=$PATH:$HOME/bin
printf '#!/bin/sh\necho Hello\nexec cat\n' >"$HOME/bin/some-agent"
chmod +x "$HOME/bin/some-agent"
export GIT_{AUTHOR,COMMITTER}_NAME=Reader GIT_{AUTHOR,COMMITTER}_EMAIL=reader@example.com
for file in README.md key.txt notes.txt longer.txt; do echo words >$file; done
cat >ci.yaml <<'END'
inputs: {ref: {default: main}}
boxes: {ci: {provider: local}}
steps:
- {id: test, box: ci, run: echo passed}
END
