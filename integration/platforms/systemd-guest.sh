# The guest's half of trials-systemd.sh: tools, then one function for each trial. It is given expect and await.
U=/etc/systemd/system
prop() { systemctl show orders -P "$1"; }
is() { local now; now=$(prop "$1"); expect "$1=$now, want $2" grep -qEx "$2" <<<"$now"; }
becomes() { await 40 eval "prop $1 | grep -qEx '$2'"; is "$@"; }
# ctl [!] VERB runs systemctl on the service, which must succeed, or with ! must fail.
ctl() {
	local want=0 t=${EPOCHREALTIME/./} code
	[ "$1" != ! ] || { want=1; shift; }
	systemctl -q "$@" orders 2>/dev/null; code=$?
	expect "systemctl $* gave $code in $(((${EPOCHREALTIME/./} - t) / 1000)) ms, want $want" test $code = $want
}
fault() { echo "$2" >"/etc/lab/$1"; }
release() { cp "${1:-/opt/lab/unit}" /usr/local/bin/orders.new && mv /usr/local/bin/orders.new /usr/local/bin/orders; }
# slow MS holds one request open in the background, and answered CODE checks how it ended.
slow() { curl -s -m 120 -X POST -w '%{http_code} after %{time_total} s' -o /dev/null "http://127.0.0.1:8080/?ms=$1" >/run/lab.slow & sleep 2; }
answered() { wait; expect "the request in flight got $(cat /run/lab.slow), want $1" grep -q "^$1" /run/lab.slow; }
clean_stop() { slow 6000; ctl stop; answered 200; is Result success; }
upgrade() {
	local old; old=$(prop MainPID)
	release "$@"; ctl reload
	expect "process $old was replaced" await 40 eval "[ \$(prop MainPID) != $old ]"
}
alone() { expect "the old process has gone" await 30 eval '[ "$(pidof orders)" = "$(prop MainPID)" ]'; }
# units [sockets] [upgrade] [hardened] [LINE...] installs the units from the manual, and further [Service] lines.
units() {
	systemctl stop orders.service orders.socket orders-admin.socket 2>/dev/null
	systemctl reset-failed
	rm -rf $U/orders* /etc/lab/* && mkdir $U/orders.service.d && release
	cp /opt/lab/docs/orders.service $U/
	echo '[Service]' >$U/orders.service.d/z.conf
	for word; do case $word in
		sockets) cp /opt/lab/docs/*.socket $U/ && cp /opt/lab/docs/orders.service.d/sockets.conf $U/orders.service.d/ ;;
		upgrade | hardened) cp "/opt/lab/docs/orders.service.d/$word.conf" $U/orders.service.d/ ;;
		*) echo "$word" >>$U/orders.service.d/z.conf ;;
	esac; done
	systemctl daemon-reload
}
running() { units "$@"; ctl start; }
journal() { journalctl --sync; journalctl -u orders.service --since "$(cat /run/lab.since)" -o short-precise --no-hostname | cut -c8-260; }
logged() { journal | grep -q "$1"; }
if (($(systemctl --version | awk '{print $2; exit}') >= 253)); then
	NOTIFY_RELOAD=(Type=notify-reload ReloadSignal=SIGUSR2)
else
	NOTIFY_RELOAD=(upgrade)
fi

# A trial NAME may have setup_NAME. If so, the load runs during NAME.
plain() {
	running; is StatusText ready; clean_stop
	ctl start; slow 30000; ctl stop; answered 000; is ExecMainStatus 1
	fault open "db refused"; ctl ! start; is StatusText '.*db refused.*'
	units Environment=LASTCALL_GRACE_PERIOD=soon; ctl ! start; is StatusText '.*LASTCALL_GRACE_PERIOD.*'
}

setup_restart() { running sockets; }
restart() {
	for _ in 1 2 3 4 5; do ctl restart; sleep 3; done
	expect "IPv6 is served" curl -fsS -o /dev/null 'http://[::1]:8080/'
}

setup_hup() { running sockets 'ExecReload=/bin/kill -HUP $MAINPID'; }
hup() {
	fault reload "bad config"; ctl reload; becomes StatusText '.*reload failed.*bad config'
	fault reload 3s; ctl reload; becomes StatusText ready; is ActiveState active
}

upgrades() {
	for _ in 1 2 3; do upgrade; sleep 2; done
	fault open "db refused"; ctl reload; becomes StatusText '.*upgrade failed.*db refused'; fault open ""
	release /bin/false; ctl reload; becomes StatusText '.*exited before it was ready.*'
	fault open 12s; upgrade; fault open ""
	sleep 12; is ActiveState active; is StatusText ready # The watchdog's period has passed.
}
setup_exec_reload() { running sockets upgrade WatchdogSec=8; }
exec_reload() { upgrades; }
setup_notify_reload() { running "${NOTIFY_RELOAD[@]}" WatchdogSec=8; }
notify_reload() { upgrades; }

stop_upgraded() {
	running sockets upgrade; upgrade; alone; clean_stop
	ctl start; upgrade; alone; upgrade; alone; slow 6000; ctl restart; answered 200
	upgrade; alone; slow 30000; ctl stop; answered 000; is ExecMainStatus 1
}

# The signal does not come from systemd.
term_upgraded() {
	running upgrade; upgrade; alone
	slow 6000; kill "$(prop MainPID)"; answered 200; becomes ActiveState inactive
}

setup_hardened() { running sockets "${NOTIFY_RELOAD[@]}" hardened WatchdogSec=8 RuntimeDirectory=shop Environment=PID_FILE=/run/shop/shop.pid; }
hardened() { ctl restart; upgrade; upgrade; alone; is MainPID "$(cat /run/shop/shop.pid)"; sleep 10; is ActiveState active; }

# The service binds its own sockets, so the drain has to close them.
hardened_stop() {
	running hardened; clean_stop
	expect "no warning: $(journal | grep -m1 -o 'WARN.*')" eval '! logged WARN'
}
no_netlink() {
	running 'RestrictAddressFamilies=AF_INET AF_INET6 AF_UNIX'; clean_stop
	expect "the warning names the cure" logged 'WARN.*AF_NETLINK'
}

# The old process is still draining when the unit is stopped or restarted.
stop_while_draining() {
	for verb in stop restart; do
		running sockets "${NOTIFY_RELOAD[@]}"
		slow 9000; upgrade; ctl $verb; answered 200; is Result success
	done
}

stop_while_upgrading() {
	running sockets upgrade; fault open 30s
	ctl reload --no-block; becomes StatusText reloading
	clean_stop; expect "no process is left" test -z "$(pidof orders)"
}

extend() {
	units TimeoutStartSec=4 TimeoutStopSec=3; fault open 10s; fault close 3s
	ctl start; clean_stop
}

# An upgrade takes longer than TimeoutStartSec.
extend_reload() {
	running "${NOTIFY_RELOAD[@]}" TimeoutStartSec=4; fault open 10s
	upgrade; expect "systemd did not time out" eval '! logged "timed out"'
	running upgrade TimeoutStartSec=4; fault open 10s
	upgrade; expect "nor with ExecReload" eval '! logged "timed out"'
}

watchdog() {
	running WatchdogSec=6 Restart=on-failure
	fault ping down; sleep 10; is StatusText 'not ready: ping'; is NRestarts 0
	fault ping ""; becomes StatusText ready
	fault alive wedged; expect "the watchdog fired" await 30 logged "Watchdog timeout"
	fault alive ""; becomes StatusText ready; is NRestarts '[1-9]'
}

# The watchdog's SIGABRT makes Go print every goroutine, which is the only record of why it hung.
watchdog_upgraded() {
	running upgrade WatchdogSec=6; upgrade; alone
	fault alive wedged; becomes Result watchdog; becomes ActiveState failed
	expect "the journal has $(journal | grep -c ': goroutine [0-9]') goroutines, and the registers that end the dump" logged rflags
}

crash_upgraded() {
	running "${NOTIFY_RELOAD[@]}" Restart=on-failure
	upgrade; alone; kill -KILL "$(prop MainPID)"; becomes NRestarts 1; becomes ActiveState active
	slow 9000; upgrade; kill -KILL "$(prop MainPID)"; answered 200; becomes NRestarts 2; becomes ActiveState active
}

setup_from_released() { units sockets upgrade; release /opt/lab/unit-released; ctl start; }
from_released() { upgrade; alone; slow 6000; ctl restart; answered 200; }

setup_back_to_released() { running sockets upgrade WatchdogSec=8; }
back_to_released() {
	upgrade /opt/lab/unit-released; alone; sleep 10; is StatusText ready
	slow 6000; ctl restart; answered 200
}

# The socket unit has no FileDescriptorName=, and another port than the program's own.
unnamed_socket() {
	units
	printf '[Socket]\nListenStream=127.0.0.1:8090\n' >$U/orders.socket
	systemctl daemon-reload; systemctl start orders.socket
	ctl ! start; expect "a program with two names refuses it" logged FileDescriptorName=
	printf '[Service]\nEnvironment=SOCKETS=web\n' >$U/orders.service.d/z.conf
	systemctl daemon-reload; systemctl reset-failed
	ctl start; expect "a program with one name serves it" curl -fsS -m 20 -o /dev/null http://127.0.0.1:8090/
}

# Under Type=simple, systemd follows a successor only through PIDFile=.
answers() { expect "the service answers" await 30 curl -fsS -m 5 http://127.0.0.1:8081/readyz; }
simple() {
	local old
	running upgrade Type=simple WatchdogSec=0; answers; old=$(prop MainPID); ctl reload
	expect "the upgrade is refused" await 30 logged 'refused.*Type=notify'
	is MainPID "$old"; clean_stop
	running upgrade Type=simple WatchdogSec=0 PIDFile=/run/shop.pid Environment=PID_FILE=/run/shop.pid; answers
	upgrade; alone; is ActiveState active; clean_stop
}

subprocess() {
	running upgrade
	for process in first successor; do
		expect "a subprocess of the $process has no NOTIFY_SOCKET" eval 'curl -fsS http://127.0.0.1:8080/env >/run/lab.env && grep -q ^INVOCATION_ID /run/lab.env && ! grep -q ^NOTIFY_SOCKET /run/lab.env'
		upgrade; alone
	done
}

reload_while_upgrading() {
	local old
	running upgrade; old=$(prop MainPID); fault open 6s
	ctl reload --no-block; becomes StatusText reloading
	fault reload "bad config"; kill -HUP "$old"
	expect "process $old was replaced" await 40 eval "[ \$(prop MainPID) != $old ]"
	becomes StatusText '.*reload failed.*bad config'; is ActiveState active
}
