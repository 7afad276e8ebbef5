#!/usr/bin/env bash
# mesa.sh VERSION: unpacks Debian's build of Mesa's AMD and Intel drivers into the cache, once. VERSION is 26 or 25.0.
# mesa.sh VERSION --where: only prints their folder, and fails if this machine cannot fetch them.
# The folder holds all that the drivers need, down to the C library. Nothing is installed.
source "$(dirname "$0")/common.sh"

case ${1:-} in
26) suite=trixie others=(libdrm-dev linux-libc-dev) ;; # headers for the Intel shim, which serves both versions
25.0) suite=bookworm others=(libdrm{2,-amdgpu1,-common}/bookworm-backports) ;;
*) die "usage: mesa.sh 26|25.0 [--where]" ;;
esac
packages=({mesa-vulkan-drivers,mesa-drm-shim}/"$suite-backports" "${others[@]}")
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
prefix=$cache/mesa-$suite
installed=$prefix/installed # written last, so an interrupted run starts again

# Where apt gets the machine's own release.
debian_mirror() {
    # shellcheck source=/dev/null disable=SC2016 # apt expands the format
    apt-get indextargets --no-release-info --format '$(REPO_URI)' "Component: main" \
        "Release: $(source /etc/os-release && echo "$VERSION_CODENAME")" | sed -n 1p
}

if [[ $(uname -m) != x86_64 ]] || ! grep -qsx ID=debian /etc/os-release || ! command -v apt-get >/dev/null; then
    die "Mesa's drivers are fetched with apt, so they need Debian on x86-64"
fi
mirror=$(debian_mirror)
[[ $mirror ]] || die "apt's sources name no mirror for this release of Debian"
if [[ ${2:-} == --where ]]; then
    echo "$prefix"
    exit
fi

lock "$prefix"
if [[ ! -f $installed || $(<"$installed") != "${packages[*]}" ]]; then
    say "unpacking Mesa's drivers into $prefix"
    rm -rf "$prefix"
    state=$prefix/apt
    mkdir -p "$state"/{lists/partial,archives/partial,empty}
    touch "$state/status"
    printf "deb [arch=amd64 signed-by=$keyring] %s %s main\n" "$mirror" "$suite" "$mirror" "$suite-backports" \
        >"$state/sources.list"
    # The machine's proxy and credentials still apply. Its hooks would act on the system.
    cat >"$state/apt.conf" <<END
#clear APT::Update;
#clear APT::Default-Release;
Dir::Etc { SourceList "$state/sources.list"; SourceParts "$state/empty"; };
Dir::Etc { Preferences "$state/status"; PreferencesParts "$state/empty"; };
Dir::State "$state";
Dir::State { Lists "$state/lists"; status "$state/status"; };
Dir::Cache "$state";
Dir::Cache::archives "$state/archives";
Dir::Log "$state";
APT::Sandbox::User "$(id -un)";
Acquire { Languages "none"; Retries "3"; };
END
    apt=(apt-get --config-file "$state/apt.conf" -qq)
    "${apt[@]}" update --error-on=any >&2
    "${apt[@]}" install --download-only --no-install-recommends "${packages[@]}" >&2
    for package in "$state"/archives/*.deb; do
        dpkg-deb --extract "$package" "$prefix"
    done
    rm -rf "$state"
    if [[ $1 == 26 ]]; then
        # Apart from the other headers, which would displace the machine's.
        mkdir "$prefix/drm-headers"
        cp "$prefix"/usr/include/{xf86drm.h,libdrm/drm.h,libdrm/drm_mode.h,drm/xe_drm.h} "$prefix/drm-headers"
    else
        # Apart from their libraries, so that they can run over Mesa 26's, which are as new as any machine's.
        mkdir "$prefix/drivers"
        ln -s ../usr/lib/x86_64-linux-gnu/lib{vulkan_radeon,vulkan_intel,amdgpu_noop_drm_shim}.so "$prefix/drivers"
    fi
    echo "${packages[*]}" >"$installed"
fi
