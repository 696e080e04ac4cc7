#!/usr/bin/env bash
# Fails if `make generate` changes a file. Uncommitted work does not count.
set -euo pipefail
cd "$(dirname "$0")/.."

checksums() {
  git ls-files --cached --others --exclude-standard | sort -u | while read -r file; do
    if [[ -f $file ]]; then cksum "$file"; fi
  done
}

before=$(checksums)
make --no-print-directory generate
if ! changes=$(diff <(echo "$before") <(checksums)); then
  echo "These files were out of date. They are now regenerated; commit them:" >&2
  awk '/^[<>]/ { print "  " $4 }' <<<"$changes" | sort -u >&2
  exit 1
fi
