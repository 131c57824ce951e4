#!/bin/bash
# Builds static programs into $WORK/bin, and an image archive of each that runs in a pod.
set -euo pipefail
. "$(dirname "$0")/env.sh"
export CGO_ENABLED=0
rm -rf "$WORK/images" && mkdir -p "$WORK"/{bin,images}
go build -C "$SRC" -o "$WORK/bin/" ./examples/orders ./integration/platforms/...

# The README's program with three ports is cut out of the page, and built with the examples' dependencies.
awk '/^```/ {if (code ~ /":9090"/) printf "%s", code; code = ""; inside = /^```go/; next} inside {code = code $0 "\n"}' "$SRC/README.md" >"$WORK/readme.go"
go build -C "$SRC/examples" -o "$WORK/bin/readme" "$WORK/readme.go"

# The same service as the newest release has it, to upgrade from and back to.
if [ ! -x "$WORK/bin/unit-released" ]; then
	rm -rf "$WORK/released" && mkdir "$WORK/released"
	git -C "$SRC" archive 3884078 | tar -C "$WORK/released" -x
	go build -C "$WORK/released" -o "$WORK/bin/unit-released" ./integration/platforms/unit
fi

# image NAME [VARIABLES AS JSON] makes what examples/orders/Dockerfile would: one binary, /tmp, user 65532.
image() {
	local dir; dir=$(mktemp -d "$WORK/image.XXXX")
	mkdir -p "$dir/root/tmp" && chown 65532:65532 "$dir/root/tmp"
	strip -o "$dir/root/$1" "$WORK/bin/$1"
	tar -C "$dir/root" --numeric-owner -cf "$dir/layer.tar" "$1" tmp
	cat >"$dir/config.json" <<-JSON
		{"architecture": "amd64", "os": "linux", "config": {"User": "65532:65532", "WorkingDir": "/tmp", "Entrypoint": ["/$1"], "Env": [${2:-}]},
		 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$dir/layer.tar" | cut -d' ' -f1)"]}}
	JSON
	echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$1:latest\"], \"Layers\": [\"layer.tar\"]}]" >"$dir/manifest.json"
	tar -C "$dir" -cf "$WORK/images/$1.tar" manifest.json config.json layer.tar
	rm -r "$dir"
}
image pause
image bare
image readme
image service
image orders "$(sed -n 's/^ENV \(.*\)/"\1"/p' "$SRC/examples/orders/Dockerfile" | paste -sd,)"
