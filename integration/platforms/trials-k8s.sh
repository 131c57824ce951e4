#!/bin/bash
# trials-k8s.sh [NAME...] runs trials in Kubernetes. ROUNDS is the number of rolling restarts in each.
. "$(dirname "$0")/env.sh"
MANIFEST=$SRC/examples/orders/kubernetes.yaml
ALL=keepalive,fresh,h2,grpc

pods() { kubectl get pods -l app=orders -o jsonpath='{.items[*].metadata.name}'; }
count_is() { [ "$(pods | wc -w)" = "$1" ]; }
pod_ip() { kubectl get pod "$1" -o jsonpath='{.status.podIP}'; }
service_ip() { kubectl get service orders -o jsonpath='{.spec.clusterIP}'; }
settle() { kubectl rollout status deploy/orders --timeout=300s >/dev/null && await 200 count_is "${REPLICAS:-2}"; }
clear_pods() {
	kubectl delete deploy orders --ignore-not-found >/dev/null
	kubectl delete pods -l app=orders --grace-period=1 >/dev/null 2>&1
	await 200 count_is 0
}

# deploy IMAGE [VARIABLE=VALUE]... applies plain.yaml, or FROM, with that image. SPEC and CONTAINER are JSON members to merge in.
deploy() {
	local image=$1 env; shift
	env=$(for setting; do echo "{\"name\": \"${setting%%=*}\", \"value\": \"${setting#*=}\"}"; done | paste -sd,)
	clear_pods
	sed "s/orders:latest/$image:latest/; s/replicas: 2/replicas: ${REPLICAS:-2}/" "${FROM:-$LAB/plain.yaml}" >"$WORK/manifest.yaml"
	sed '/^---/,$d' "$WORK/manifest.yaml" |
		kubectl patch --local -f - -o yaml -p "{\"spec\": {${SPEC:+$SPEC,} \"template\": {\"spec\": {
			\"containers\": [{${CONTAINER:+$CONTAINER,} ${env:+\"env\": [$env],} \"name\": \"orders\"}]}}}}" | kubectl apply -f - >/dev/null
	sed '1,/^---/d' "$WORK/manifest.yaml" | kubectl apply -f - >/dev/null
}
# example deploys the orders example. Its probes get 15 s instead of 1 s, since an emulated kubelet can need more.
example() {
	sed -E 's/^( +)[a-z]+Probe:$/&\n\1  timeoutSeconds: 15/' "$MANIFEST" >"$WORK/example.yaml"
	FROM=$WORK/example.yaml deploy orders
}
serving() { settle && await 100 inside curl -fsS -m 10 -d item=tea "http://$(service_ip)${ROUTE:-/work}" || expect "the Service answers" false; }

# observe POD... and stops go around the end of pods. The kubelet deletes a pod's log with it, so a hard link is kept.
# Stops prints how each ended, and sets CODES, SHORTEST and LONGEST (from the deletion to the exit, in whole seconds).
observe() {
	OBSERVED=$*
	guest "mkdir -p /var/kept; for p in $*; do ln -f /var/log/pods/default_\${p}_*/orders/0.log /var/kept/\$p; done"
	spawn watch "${KUBECTL[@]}" get pods -l app=orders --watch -o jsonpath='{.metadata.name},{.metadata.deletionTimestamp},{.metadata.deletionGracePeriodSeconds},{.status.containerStatuses[0].state.terminated.exitCode},{.status.containerStatuses[0].state.terminated.finishedAt}{"\n"}'
}
stops() {
	local pod deadline grace code finished took
	finish watch
	CODES= SHORTEST=999 LONGEST=0
	for pod in $OBSERVED; do
		IFS=, read -r _ deadline grace _ < <(grep -m1 "^$pod,[^,]" "$WORK/run/watch.log")
		IFS=, read -r _ _ _ code finished < <(grep -m1 "^$pod,.*Z$" "$WORK/run/watch.log")
		took=$(($(date -d "$finished" +%s) - $(date -d "$deadline" +%s) + grace))
		CODES+=${code:-?} SHORTEST=$((took < SHORTEST ? took : SHORTEST)) LONGEST=$((took > LONGEST ? took : LONGEST))
		guest cat "/var/kept/$pod" | sed -E 's/^\S+T(.{12})\S+ std... F (20\S+ \S+ )?/\1 /' >"$WORK/run/pod.log"
		echo "      pod: exit $code after $took s; $(grep -o 'stopped took=.*' "$WORK/run/pod.log")"
		grep -E 'WARN|ERROR' "$WORK/run/pod.log" | sed 's/^/        /' | cut -c1-260 | head -5
		{ echo "== $pod"; cat "$WORK/run/pod.log"; } >>"$WORK/results/k8s-$name.pods"
	done
}
clean_exits() { expect "exit codes $CODES, want all 0" test -z "${CODES//0/}"; }
stopped_in() { expect "stops took $SHORTEST to $LONGEST s, want $1 to $2" test "$SHORTEST" -ge "$1" -a "$LONGEST" -le "$2"; }
# left_early goes by the pods' own clocks, since an emulated kubelet adds seconds to a stop.
left_early() {
	expect "each stop was shorter than the longest delay" awk '
		match($0, /max_delay=[0-9.]+/) { longest = substr($0, RSTART + 10) + 0 }
		match($0, /stopped took=[0-9.]+s/) { stops++; late += substr($0, RSTART + 13) + 0 >= longest }
		END { exit late || !stops }' "$WORK/results/k8s-$name.pods"
}
no_warning() { expect "no warning ${1:+with $1 }in the pods' logs" test "$(grep -c "WARN.*${1:-}" "$WORK/results/k8s-$name.pods")" = 0; }
lossless() { none_lost; clean_exits; }
measured() { expect "for comparison only: lost $LOST of $SENT" test "$SENT" -gt "$LOST"; }
some_lost() { expect "lost $LOST of $SENT, want some, or the trial proves nothing" test "$LOST" -gt 0; }

traffic() {
	local ip; ip=$(service_ip)
	load_start -kinds "$1" -clients 3 -gap "${GAP:-150ms}" -url "http://$ip${ROUTE:-/work?ms=20}" \
		-grpc "${TARGET:-passthrough:///$ip:9090}" ${METHOD:+-method "$METHOD"} ${CONFIG:+-config "$CONFIG"} ${NO_RPCS:+-unimplemented}
}

# behind SECONDS makes kube-proxy hear of each change that much later.
behind() { echo "${1}s" >"$WORK/lag.new" && mv "$WORK/lag.new" "$WORK/lag"; }

# roll KINDS CHECKS restarts the deployment under load, with kube-proxy LAG seconds behind, and runs the checks after each round.
roll() {
	serving || return
	behind "${LAG:-0}"
	for _ in $(seq "${ROUNDS:-1}"); do
		observe $(pods)
		[ -z "$1" ] || traffic "$1"
		kubectl rollout restart deploy/orders >/dev/null
		expect "the rollout finished" settle
		[ -z "$1" ] || { sleep $((${COOL:-1} + ${LAG:-0})); load_stop; cat "$WORK/run/load.log" >>"$WORK/results/k8s-$name.load"; }
		stops
		eval "$2"
	done
}

# The example's own program and manifest, with nothing changed.
as_written() {
	clear_pods; kubectl apply -f "$MANIFEST" >/dev/null
	GAP=500ms ROUTE=/orders METHOD=/orders.v1.Orders/Place roll keepalive,fresh,grpc 'lossless; no_warning'
}

# The README's program, with no variable, no hook and the default 30 s.
readme() { deploy readme; GAP=300ms NO_RPCS=1 roll keepalive,fresh,grpc 'lossless; no_warning'; }
readme_lag() { deploy readme; LAG=8 GAP=300ms NO_RPCS=1 roll keepalive,fresh,grpc 'lossless; no_warning'; }

# These controls show that the lag is real, and that the usual hook does not cover it.
bare_lag() { deploy bare; LAG=8 GAP=300ms roll keepalive,fresh,grpc some_lost; }
bare_hook_lag() { CONTAINER='"lifecycle": {"preStop": {"sleep": {"seconds": 5}}}' deploy bare; LAG=8 GAP=300ms roll keepalive,fresh,grpc some_lost; }

# Busy HTTP/2 and gRPC clients stay for the longest delay, unless their connections retire.
busy() { deploy service; roll $ALL 'lossless; no_warning'; }
aged() { deploy service MAX_CONNECTION_AGE=2s; roll $ALL 'lossless; no_warning; left_early'; }

# The kubelet's probes must not prolong the delay, even on the ports that carry traffic.
idle() {
	CONTAINER='"readinessProbe": {"httpGet": {"path": "/work", "port": "http"}, "periodSeconds": 1},
		"livenessProbe": {"grpc": {"port": 9090, "service": "liveness"}, "initialDelaySeconds": 10, "periodSeconds": 1, "timeoutSeconds": 15}' deploy service
	roll "" 'clean_exits; stopped_in 4 10'
}

# pause CHECKS deletes a pod with kube-proxy 12 s behind, and sends the first request 8 s later.
pause() {
	local pod; serving || return
	pod=$(pods) && pod=${pod%% *} && observe "$pod"
	behind 12
	kubectl delete pod "$pod" --wait=false >/dev/null
	sleep 8; traffic keepalive,fresh; sleep 4
	expect "the pod was replaced" settle
	load_stop; stops
	eval "$1"
}
sparse() { deploy service; pause measured; }                                     # Sparse traffic looks like none,
sparse_minimum() { deploy service LASTCALL_PRE_STOP_DELAY=15s; pause lossless; } # and this is the cure.

# The drain needs no root, no capability and no writable file, and works under the runtime's seccomp filter.
RESTRICTED='"securityContext": {"runAsNonRoot": true, "allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]},
	"seccompProfile": {"type": "RuntimeDefault"}, "readOnlyRootFilesystem": true}'
refused() { inside curl -sS -m 5 -A kube-probe/lab "$1"; [ $? = 7 ]; } # As a probe, it is no traffic.
restricted() {
	local pod ip slow
	CONTAINER=$RESTRICTED REPLICAS=1 deploy service; REPLICAS=1 serving || return
	guest 'grep -E "^(Uid|CapEff|CapBnd|NoNewPrivs|Seccomp):" /proc/$(pidof -s service)/status' | xargs echo "     "
	pod=$(pods) && pod=${pod%% *} && ip=$(pod_ip "$pod") && observe "$pod"
	inside curl -fsS -m 30 -o /dev/null "http://$ip:8080/work?ms=16000" & slow=$!
	sleep 1; kubectl delete pod "$pod" --wait=false >/dev/null
	expect "the drain refuses a new connection" await 13 refused "http://$ip:8080/work"
	expect "while a request is in flight" kill -0 $slow
	expect "and that request is answered" wait $slow
	REPLICAS=1 settle; stops; clean_exits; no_warning phase=drain
}

# The manifest as written, against the Pod Security Standard "restricted".
pod_security() {
	local said
	kubectl create namespace strict >/dev/null && kubectl label namespace strict pod-security.kubernetes.io/warn=restricted >/dev/null
	said=$(kubectl -n strict apply --dry-run=server -f "$MANIFEST" 2>&1 >/dev/null)
	kubectl delete namespace strict --wait=false >/dev/null
	expect "no objection: $said" test -z "$said"
}

# advice N prints the manual's Nth minReadySeconds.
advice() { grep -oP 'minReadySeconds: \K\d+' "$SRC/docs/deploying.md" | sed -n "$1p"; }

# headless_with SECONDS [VARIABLE=VALUE] rolls a headless Service with that minReadySeconds. DNS answers may be 30 s old.
headless_with() {
	SPEC="\"minReadySeconds\": $1" deploy service "${@:2}"
	kubectl create service clusterip headless --clusterip=None --tcp=9090 --dry-run=client -o yaml |
		kubectl set selector --local -f - -o yaml app=orders | kubectl apply -f - >/dev/null
	serving || return
	spawn dns "$WORK/bin/dns" -ttl 30s "${KUBECTL[@]}" get endpointslices -l kubernetes.io/service-name=headless \
		-o jsonpath='{.items[*].endpoints[?(@.conditions.ready==true)].addresses[0]}'
	sleep 3
	# grpc-go asks DNS at most once in 30 s, so the client stays for that long afterwards.
	TARGET=dns://127.0.0.1:5353/headless.lab.:9090 COOL=32 \
		CONFIG='{"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": ""}}' roll grpc lossless
	finish dns; sed 's/^/      dns /' "$WORK/run/dns.log"
}
headless() { headless_with "$(advice 1)"; }
headless_single() { REPLICAS=1 headless_with "$(advice 2)" MAX_CONNECTION_AGE=20s; }

state_of() { kubectl get pod "$1" -o jsonpath="{.status.containerStatuses[0].$2}"; }
has_ended() { [ -n "$(state_of "$1" "$2.terminated.exitCode")" ]; }
# ended POD STATE CODE PATTERN checks the exit code and the termination message.
ended() {
	local code message
	await 200 has_ended "$1" "$2"
	code=$(state_of "$1" "$2.terminated.exitCode") message=$(state_of "$1" "$2.terminated.message")
	expect "exit code $code, want $3" test "$code" = "$3"
	expect "the termination message has \"$4\": $message" grep -q "$4" <<<"$message"
}

failed_start() {
	local message
	kubectl create secret generic orders --from-literal database-url=postgres://orders@127.0.0.1:5432/orders >/dev/null
	REPLICAS=1 example
	await 100 count_is 1 && ended "$(pods)" lastState 1 db
	# These show whether the start-up probe or the app's own limit ended it, and how late the program began.
	echo "      the container began at $(state_of "$(pods)" lastState.terminated.startedAt)"
	{ kubectl logs --previous --timestamps "$(pods)"; kubectl events --for "pod/$(pods)"; } | cut -c1-200 | sed 's/^/      /'
	message=$(state_of "$(pods)" lastState.terminated.message)
	expect "it gives the time that the start took" grep -qE '1m[0-9.]+s|60(\.[0-9]+)?s' <<<"${message%%$'\n'*}"
	expect "and has no escaped line break" test "${message/'\n'/}" = "$message"
	kubectl delete secret orders >/dev/null
}

# A request outlasts the grace period. A finalizer keeps the pod there to be read.
cut_request() {
	local pod
	REPLICAS=1 example; REPLICAS=1 ROUTE=/orders serving || return
	pod=$(pods)
	kubectl patch pod "$pod" -p '{"metadata": {"finalizers": ["lab/keep"]}}' >/dev/null
	inside curl -sS -m 90 "http://$(pod_ip "$pod"):8080/slow?for=1m" &
	sleep 2; kubectl delete deploy orders >/dev/null; wait $!
	ended "$pod" state 1 /slow
	kubectl patch pod "$pod" -p '{"metadata": {"finalizers": null}}' >/dev/null
}

# Connection tracking would send a reused source port to a pod of an earlier trial, so it is emptied.
trial() {
	behind 0
	rm -f "$WORK/results/k8s-$1".{pods,load}
	guest "date -s @$(date +%s.%N); conntrack -F" >/dev/null 2>&1
	"$1"
}
[ $# -gt 0 ] || set -- readme readme_lag bare_lag bare_hook_lag busy aged idle sparse sparse_minimum restricted \
	as_written pod_security failed_start cut_request headless headless_single
run_trials k8s "$@"
