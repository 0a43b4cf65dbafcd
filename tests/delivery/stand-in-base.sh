#!/usr/bin/env bash
# Makes a stand-in for the Dockerfile's base image, for a machine that cannot pull it:
# a minimal Debian with conda-forge's Python. Needs root, debootstrap, micromamba and buildah.
#
#   tests/delivery/stand-in-base.sh stand-in && make image BASE=stand-in
set -euo pipefail

name=${1:?Name the image to make.}
python=$(sed -n 's/^FROM python:\([0-9.]*\)-slim .*/\1/p' "$(dirname "$0")/../../Dockerfile")
certificates=/etc/ssl/certs/ca-certificates.crt
scratch=$(mktemp -d)
root=$scratch/root
container=$(buildah from scratch)
trap 'buildah rm "$container" >/dev/null; rm -rf --one-file-system "$scratch"' EXIT

debootstrap --variant=minbase --include=ca-certificates,netbase,tzdata "${SUITE:-trixie}" "$root"
rm -rf "$root"/usr/local "$root"/var/cache/apt/* "$root"/var/lib/apt/lists/* "$root"/usr/share/{doc,locale,man}
micromamba create --yes --quiet --always-copy --channel conda-forge \
    --prefix "$root/usr/local" --relocate-prefix /usr/local "python=$python" pip
# Such a machine often reaches its packages through a proxy, which pip must trust too.
cp "$certificates" "$root$certificates"

buildah add --quiet "$container" "$root" /
buildah config --env PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin --env "PIP_CERT=$certificates" "$container"
buildah commit --quiet "$container" "$name"
