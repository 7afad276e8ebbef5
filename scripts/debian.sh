#!/usr/bin/env bash
# debian.sh PREFIX 'SUITE...' PACKAGE...: unpacks Debian's packages under PREFIX, once, with all that they need, down to
# the C library. Nothing is installed. Without arguments it only fails if this machine cannot fetch them.
source "$(dirname "$0")/common.sh"

keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# Where apt gets the machine's own release.
debian_mirror() {
    # shellcheck source=/dev/null disable=SC2016 # apt expands the format
    apt-get indextargets --no-release-info --format '$(REPO_URI)' "Component: main" \
        "Release: $(source /etc/os-release && echo "$VERSION_CODENAME")" | sed -n 1p
}

if [[ $(uname -m) != x86_64 ]] || ! grep -qsx ID=debian /etc/os-release || ! command -v apt-get >/dev/null; then
    die "Debian's packages are fetched with apt, so they need Debian on x86-64"
fi
mirror=$(debian_mirror)
[[ $mirror ]] || die "apt's sources name no mirror for this release of Debian"
(($#)) || exit 0

prefix=$1
read -ra suites <<<"$2"
packages=("${@:3}")
unpacked=$prefix/unpacked # written last, so an interrupted run starts again
lock "$prefix"
[[ ! -f $unpacked || $(<"$unpacked") != "${packages[*]}" ]] || exit 0

say "unpacking ${packages[*]} into $prefix"
rm -rf "$prefix"
state=$prefix/apt
mkdir -p "$state"/{lists/partial,archives/partial,empty}
touch "$state/status"
for suite in "${suites[@]}"; do
    echo "deb [arch=amd64 signed-by=$keyring] $mirror $suite main"
done >"$state/sources.list"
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
echo "${packages[*]}" >"$unpacked"
