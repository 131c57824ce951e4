#!/bin/bash
# Configures the guest's tree, and packs it as an ext4 image.
set -euo pipefail
. "$(dirname "$0")/env.sh"
R=$ROOTFS
[ -f "$WORK/ssh_key" ] || ssh-keygen -q -t ed25519 -N '' -f "$WORK/ssh_key"

install -D -m600 "$WORK/ssh_key.pub" "$R/root/.ssh/authorized_keys"
cp -r --no-preserve=ownership "$LAB/guest/." "$R/"
mkdir -p "$R/opt/lab" "$R/etc/lab"
echo node >"$R/etc/hostname"
echo "127.0.0.1 localhost node" >"$R/etc/hosts"
rm -f "$R/etc/resolv.conf" && : >"$R/etc/resolv.conf"
ln -sf /usr/lib/systemd/system/multi-user.target "$R/etc/systemd/system/default.target"
ln -sf ../lab-net.service "$R/etc/systemd/system/multi-user.target.wants/"
rm -f "$R/etc/systemd/system/multi-user.target.wants/containerd.service" # k8s-up.sh starts it.
for unit in systemd-timesyncd.service systemd-resolved.service {apt-daily,apt-daily-upgrade,dpkg-db-backup,fstrim,e2scrub_all}.timer \
	e2scrub_reap.service systemd-journal-catalog-update.service ldconfig.service getty.target; do
	ln -sf /dev/null "$R/etc/systemd/system/$unit"
done
# The cloud kernel has virtio_blk as a module.
kernel=$(ls "$R/usr/lib/modules")
chroot "$R" mktirfs -o "/boot/initrd.img-$kernel" -m no -M no --include-modules=virtio_blk "$kernel"
rm -f "$ROOTFS.img"
mkfs.ext4 -q -d "$R" "$ROOTFS.img" 6G
