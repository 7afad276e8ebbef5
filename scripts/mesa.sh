#!/usr/bin/env bash
# mesa.sh VERSION: unpacks Debian's build of Mesa's AMD and Intel drivers into the cache, once. VERSION is 26 or 25.0.
# mesa.sh VERSION --where: only prints their folder, and fails if this machine cannot fetch them.
source "$(dirname "$0")/common.sh"

case ${1:-} in
26) suite=trixie others=(libdrm-dev linux-libc-dev) ;; # headers for the Intel shim, which serves both versions
25.0) suite=bookworm others=(libdrm{2,-amdgpu1,-common}/bookworm-backports) ;;
*) die "usage: mesa.sh 26|25.0 [--where]" ;;
esac
prefix=$cache/mesa-$suite
if [[ ${2:-} == --where ]]; then
    "$root/scripts/debian.sh"
    echo "$prefix"
    exit
fi

"$root/scripts/debian.sh" "$prefix" "$suite $suite-backports" {mesa-vulkan-drivers,mesa-drm-shim}/"$suite-backports" "${others[@]}"
lock "$prefix"
if [[ $1 == 26 ]]; then
    # Apart from the other headers, which would displace the machine's.
    mkdir -p "$prefix/drm-headers"
    cp -u "$prefix"/usr/include/{xf86drm.h,libdrm/drm.h,libdrm/drm_mode.h,drm/xe_drm.h} "$prefix/drm-headers"
elif [[ ! -e $prefix/drivers/libvulkan_intel.so ]]; then
    # Apart from their libraries, so that they can run over Mesa 26's, which are as new as any machine's.
    mkdir -p "$prefix/drivers"
    ln -sf ../usr/lib/x86_64-linux-gnu/lib{vulkan_radeon,amdgpu_noop_drm_shim,vulkan_intel}.so "$prefix/drivers"
fi
