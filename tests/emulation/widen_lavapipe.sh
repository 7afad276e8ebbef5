#!/usr/bin/env bash
# widen_lavapipe.sh LIBRARY FOLDER: makes FOLDER/icd.json, a copy of lavapipe that runs subgroups of 32.
# lavapipe reports a lane for every 32 bits of LP_NATIVE_VECTOR_WIDTH, but compiles compute shaders for at most 16.
# The copy cannot have 64, since its masks of lanes are words. This knows the x86-64 code of the build that
# environments/tools.yml pins, and makes no copy of any other.
set -euo pipefail
export LC_ALL=C
library=$1 folder=$2
copy=$folder/lavapipe-32.so

# replace FUNCTION COUNT OLD NEW: the function must have the old bytes that many times.
replace() {
    local start size places place
    read -r start size < <(nm -S "$library" | awk -v name="$1" '$4 == name { print "0x" $1, "0x" $2 }') || return 1
    mapfile -t places < <(dd if="$library" iflag=skip_bytes,count_bytes skip=$((start)) count=$((size)) status=none |
        grep -obaP "$3" | cut -d : -f 1)
    [[ ${#places[@]} == "$2" ]] || return 1
    for place in "${places[@]}"; do
        printf %b "$4" | dd of="$copy" bs=1 seek=$((start + place)) conv=notrunc status=none
    done
}

widen() {
    # min(width / 32, 16) becomes min(width / 32, 32): cmp $512, %edx; mov $16, %edx
    replace generate_compute.isra.0 1 '\x81\xfa\x00\x02\x00\x00\xba\x10' '\x81\xfa\x00\x04\x00\x00\xba\x20' &&
        # Two functions keep 16 values on the stack, and need up to 64. Their frames grow by 1 KiB, and their
        # canaries move up with them.
        replace lp_build_pack 2 '\xb8\x00\x00\x00' '\xb8\x04' &&
        replace lp_build_pack 2 '\x24\xa8\x00\x00\x00' '\x24\xa8\x04' &&
        replace lp_build_unpack 3 '\xb8\x00\x00\x00' '\xb8\x04' &&
        replace lp_build_unpack 3 '\x24\xa8\x00\x00\x00' '\x24\xa8\x04'
}

rm -rf "$folder"
mkdir -p "$folder"
cp "$library" "$copy"
if ! widen; then
    echo "This lavapipe cannot be widened, so AMD's tile layouts are checked only on a GPU." >&2
    rm -r "$folder"
    exit
fi
# It looks for its libraries beside itself.
ln -s "$(dirname "$library")"/*.so* "$folder"
echo '{"file_format_version": "1.0.1", "ICD": {"api_version": "1.4.0", "library_path": "./lavapipe-32.so"}}' \
    >"$folder/icd.json"
