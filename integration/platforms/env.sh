# Shared by every script. Source it; do not run it.
LAB=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
SRC=$(realpath "$LAB/../..")
WORK=$(realpath -m "${WORK:-${TMPDIR:-/tmp}/lastcall-lab}") # Everything is written here. Keep it short, since it holds a Unix socket.
SUITE=${SUITE:-trixie}                                      # The guest's Debian: bookworm has systemd 252, and trixie 257.
ROOTFS=$WORK/rootfs-$SUITE
NS=${NS:-lastcall-lab}
HOST=10.77.0.1 # the tap device, inside the namespace
GUEST=10.77.0.2
K8S=$WORK/k8s/bin
export WORK NS SUITE

inside() { ip netns exec "$NS" env -u http_proxy -u https_proxy -u HTTP_PROXY -u HTTPS_PROXY "$@"; }
SSH_OPTS=(-F /dev/null -i "$WORK/ssh_key" -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR
	-o ConnectTimeout=30 -o BatchMode=yes -o ControlMaster=auto -o ControlPath="$WORK/ssh.sock" -o ControlPersist=600)
guest() { inside ssh "${SSH_OPTS[@]}" root@$GUEST "$@"; }
put() { guest "cat >$2.new && chmod ${3:-644} $2.new && mv $2.new $2" <"$1"; }
KUBECTL=("$K8S/kubectl" --kubeconfig "$WORK/admin.conf" --cache-dir "$WORK/kubecache")
kubectl() { inside "${KUBECTL[@]}" "$@"; }

# spawn NAME COMMAND... runs a daemon in the namespace, and keeps its id for finish and down.sh.
spawn() {
	local name=$1; shift
	mkdir -p "$WORK/run"
	setsid ip netns exec "$NS" env -u http_proxy -u https_proxy -u HTTP_PROXY -u HTTPS_PROXY "$@" >"$WORK/run/$name.log" 2>&1 </dev/null &
	echo $! >"$WORK/run/$name.pid"
}
finish() {
	local pid; pid=$(cat "$WORK/run/$1.pid")
	kill "$pid" && wait "$pid"
	rm "$WORK/run/$1.pid"
}

# await SECONDS COMMAND... repeats a command until it succeeds.
await() {
	local end=$((SECONDS + $1)); shift
	until "$@" >/dev/null 2>&1; do
		((SECONDS < end)) || { echo "timed out: $*" >&2; return 1; }
		sleep 1
	done
}

# expect TEXT COMMAND... prints one check of a trial.
expect() {
	local text=$1; shift
	if "$@"; then echo "  ok  $text"; else echo "  BAD $text"; return 1; fi
}

# load_start FLAGS... and load_stop put light load around a trial. The second prints its failures and
# totals, and sets SENT and LOST.
load_start() { spawn load "$WORK/bin/load" "$@"; sleep 2; }
load_stop() {
	local log=$WORK/run/load.log
	finish load
	grep LOST "$log" | sed -E 's/^\S+ //; s/ after [^:]*//; s/[0-9.]+:[0-9]+/ADDR/g' | cut -c1-200 | sort | uniq -c
	grep LOST "$log" | cut -d' ' -f1 | sed -n '1s/^/      first lost /p; $s/^/      last lost  /p'
	sed -n 's/^TOTAL/     /p' "$log"
	read -r SENT LOST < <(awk -F'[ =]+' '/^TOTAL/ {sent += $4 + $6; lost += $6} END {print sent + 0, lost + 0}' "$log")
}
none_lost() { expect "lost $LOST of $SENT requests, want none" test "$LOST" = 0 -a "$SENT" -gt 0; }

# run_trials SET NAME... calls the script's own function trial for each name. A trial passes if it made
# a check and none was bad.
run_trials() {
	local set=$1 name out began verdict status=0 summary=(); shift
	mkdir -p "$WORK/results"
	for name; do
		out=$WORK/results/$set-$name.txt began=$SECONDS verdict=PASS
		echo "== $name ($(date -u +%T), host load $(cut -d' ' -f1 /proc/loadavg))"
		trial "$name" 2>&1 | tee "$out"
		grep -q '^  ok ' "$out" && ! grep -q '^  BAD ' "$out" || verdict=FAIL status=1
		summary+=("$verdict $name ($((SECONDS - began)) s)")
		echo "${summary[-1]}"
	done
	echo "== the trials of $set took $SECONDS s"
	printf '%s\n' "${summary[@]}" | tee "$WORK/results/$set.summary"
	return $status
}
