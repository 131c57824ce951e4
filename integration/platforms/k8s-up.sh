#!/bin/bash
# Starts the control plane natively in the namespace, and containerd, kubelet and kube-proxy in the guest.
set -euo pipefail
. "$(dirname "$0")/env.sh"
cd "$WORK" && mkdir -p pki
openssl req -x509 -newkey rsa:2048 -nodes -keyout pki/key.pem -out pki/cert.pem -days 7 -subj /CN=lab -addext "subjectAltName=IP:$HOST" 2>/dev/null
token=$(openssl rand -hex 16)
echo "$token,admin,1,system:masters" >pki/tokens.csv
cat >admin.conf <<YAML
apiVersion: v1
kind: Config
clusters: [{name: lab, cluster: {server: "https://$HOST:6443", certificate-authority-data: $(base64 -w0 pki/cert.pem)}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: lab, context: {cluster: lab, user: admin}}]
current-context: lab
YAML

spawn etcd "$K8S/etcd" --data-dir etcd --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 \
	--listen-peer-urls http://127.0.0.1:2380
spawn apiserver "$K8S/kube-apiserver" --etcd-servers http://127.0.0.1:2379 --bind-address $HOST --advertise-address $HOST \
	--tls-cert-file pki/cert.pem --tls-private-key-file pki/key.pem --token-auth-file pki/tokens.csv --authorization-mode RBAC \
	--service-account-key-file pki/cert.pem --service-account-signing-key-file pki/key.pem --service-account-issuer https://$HOST:6443 \
	--service-cluster-ip-range 10.96.0.0/24 --kubelet-preferred-address-types InternalIP
# An emulated disk is too slow for a pod that syncs a database for each request.
guest 'for dir in /var/lib/containerd /var/lib/kubelet; do mkdir -p $dir && mount -t tmpfs none $dir; done'
guest "date -s @$(date +%s.%N) && systemctl start containerd"
for image in images/*.tar; do guest ctr -n k8s.io images import - <"$image" >/dev/null; done
await 300 kubectl get --raw /readyz
spawn controllers "$K8S/kube-controller-manager" --kubeconfig admin.conf --leader-elect=false --secure-port 0 \
	--service-account-private-key-file pki/key.pem --root-ca-file pki/cert.pem --node-monitor-grace-period 5m
spawn scheduler "$K8S/kube-scheduler" --kubeconfig admin.conf --leader-elect=false --secure-port 0
for program in kubelet kube-proxy; do put "$K8S/$program" "/usr/local/bin/$program" 755; done
put admin.conf /etc/kubernetes/admin.conf 600
rm -f lag && spawn lag bin/lag $HOST:6444 $HOST:6443 lag
put <(sed s/:6443/:6444/ admin.conf) /etc/kubernetes/proxy.conf 600
guest systemctl start kubelet kube-proxy
await 400 kubectl wait --for=condition=Ready node/node
await 200 guest "iptables -t nat -S KUBE-SERVICES | grep -q kubernetes:https"
kubectl get nodes -o wide
