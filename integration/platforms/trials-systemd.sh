#!/bin/bash
# trials-systemd.sh [NAME...] runs trials from systemd-guest.sh.
. "$(dirname "$0")/env.sh"

# The units are the manual's own ini blocks, each named by its first line.
rm -rf "$WORK/docs" && mkdir -p "$WORK/docs/orders.service.d"
awk -v dir="$WORK/docs" '/^```ini/ {getline; file = dir "/" $2} /^```/ {file = ""} file {print > file}' "$SRC/docs/systemd.md"
tar -C "$WORK" -c docs | guest 'rm -rf /opt/lab/docs && tar -C /opt/lab -xm' || exit 2
put <(declare -f expect await; cat "$LAB/systemd-guest.sh") /opt/lab/trials.sh
for program in unit unit-released; do put "$WORK/bin/$program" "/opt/lab/$program" 755; done
call() { guest ". /opt/lab/trials.sh; $1; true" || expect "the guest answers" false; }

trial() {
	grep -q "^$1()" "$LAB/systemd-guest.sh" || expect "there is such a trial" false || return
	call 'units; date +@%s.%6N >/run/lab.since'
	if grep -q "^setup_$1()" "$LAB/systemd-guest.sh"; then
		call "setup_$1"
		load_start -url "http://$GUEST:8080/?ms=20" -timeout 30s
		call "$1"
		load_stop; none_lost
	else
		call "$1"
	fi
	call journal >"$WORK/results/$SUITE-$1.journal"
}
[ $# -gt 0 ] || set -- plain restart hup exec_reload notify_reload stop_upgraded term_upgraded hardened hardened_stop \
	stop_while_draining stop_while_upgrading extend extend_reload watchdog watchdog_upgraded crash_upgraded \
	no_netlink unnamed_socket simple from_released back_to_released subprocess reload_while_upgrading
trap 'call units' EXIT
run_trials "$SUITE" "$@"
