#!/usr/bin/env bash
# test-backend-ops counts a declined case as passed, so this holds each op's number of accepted cases from
# falling. accepted.sh --update writes the present numbers to the host's accepted*.txt.
source "$(dirname "$0")/common.sh"

accepted_cases | cut -d '(' -f 1 | LC_ALL=C sort | uniq -c | awk '{ print $2, $1 }' >"$scratch/now"
never_prints 'may ignore its mode'
rm "$output"
[[ -s $scratch/now ]] || fail "no case is accepted"

if [[ ${1:-} == --update ]]; then
    cp "$scratch/now" "$accepted_counts"
fi

awk 'NR == FNR { now[$1] = $2; next }
     now[$1] < $2 { print $1 ": " now[$1] + 0 " cases are accepted, down from " $2; fell = 1 }
     END { exit fell || NR == FNR }' "$scratch/now" "$accepted_counts" || fail "fewer cases are accepted"
awk '{ total += $2 } END { print total " cases of " NR " ops are accepted" }' "$scratch/now"
