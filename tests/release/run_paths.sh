# For the tests of an installed tree. Source it after common.sh.
# shellcheck disable=SC2154 # variables are shared with common.sh

# check_run_paths PREFIX: every entry of every ELF file's run path starts at the file's own folder. The loader would
# take an empty or a relative one from the current folder.
check_run_paths() {
    local file path count=0
    while IFS= read -r -d '' file; do
        cmp -s -n 4 "$file" <(printf '\177ELF') || continue
        count=$((count + 1))
        succeeds readelf --dynamic "$file"
        while read -r path; do
            [[ $path =~ ^\[\$ORIGIN(/[^:]*)?(:\$ORIGIN(/[^:]*)?)*\]$ ]] || fail "$file has the run path $path"
        done < <(sed -nE 's/.*\(R(UN)?PATH\)[^[]*//p' "$output")
    done < <(find "$1" -type f -print0)
    echo "$count ELF files look for libraries only from their own folder"
    ((count > 20)) || fail "llama.cpp's programs are missing"
}
