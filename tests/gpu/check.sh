#!/usr/bin/env bash
# Proves all four kinds at both production sizes on GPU 0, and runs the GPU commands that the manual shows.
#
#     tests/gpu/check.sh PRECAST
#
# PRECAST is a build with the features cuda-supraseal and equivalence. Nothing else may use the card meanwhile.
# $TMPDIR needs 60 GiB, and should be a tmpfs.
set -Eeuo pipefail
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND" >&2' ERR

binary=$(realpath "${1:?usage: check.sh PRECAST}")
work=$(mktemp --directory)
trap 'jobs -p | xargs --no-run-if-empty kill 2>/dev/null; wait; rm -rf "$work"' EXIT
cd "$work"
touch empty.toml
export XDG_CACHE_HOME=$work/cache PRECAST_CONFIG=$work/empty.toml
on_gpu=(--backend cuda-supraseal --devices 0)

# A command that hangs fails the check.
precast() {
    printf '\n== [%s s] precast %s\n' "$SECONDS" "$*" >&2
    timeout 300 "$binary" "$@"
}

# Fails unless standard input, which it shows, has the text.
says() {
    local input
    input=$(cat)
    echo "$input"
    [[ $input == *"$1"* ]]
}

# The command itself fails unless the stock verifier accepts every proof.
bench() { precast bench "$@" "${on_gpu[@]}"; }

# Compiling a large circuit takes one core for over a minute, so it starts early. It is the first thing that
# `params generate` does, and the rest is not wanted.
compile() {
    local circuit=$1 generator
    mkdir "compiling-$circuit"
    cd "compiling-$circuit"
    "$binary" params generate "$circuit" --backend cpu --params . --cache-dir . >/dev/null 2>&1 &
    generator=$!
    trap 'kill "$generator"' EXIT
    until compgen -G '*.pce' >/dev/null; do
        kill -0 "$generator"
        sleep 0.2
    done
    mv ./*.pce "$XDG_CACHE_HOME/precast"
}

small_commands() {
    precast demo --kind wpost,winning --params small --keep requests "${on_gpu[@]}"
    precast setup --sector-size 2KiB --kinds wpost,winning --development --params small "${on_gpu[@]}"
    precast params optimize wpost-2k --params small "${on_gpu[@]}"
    precast params optimize wpost-2k --params small --no-trapdoor --cache-dir derived "${on_gpu[@]}"
    cmp derived/wpost-2k.*.lagrange "$XDG_CACHE_HOME"/precast/wpost-2k.*.lagrange
    precast params check wpost-2k --params small "${on_gpu[@]}"
    precast doctor --params small "${on_gpu[@]}" | says "that predicts"
    precast sample wpost-2k --seed 1 --out request.json
    precast prove request.json --out proof.bin --params small "${on_gpu[@]}"
    precast verify request.json proof.bin --params small
}

daemon() {
    local address=unix://$work/precast.sock server
    precast serve --check --listen "$address" --params small "${on_gpu[@]}"
    "$binary" serve --listen "$address" --params small "${on_gpu[@]}" &
    server=$!
    until "$binary" status --check --addr "$address" >/dev/null 2>&1; do
        kill -0 "$server"
        ((SECONDS < 600))
        sleep 0.2
    done
    precast rehearse --addr "$address" --params small
    precast preload wpost-2k --addr "$address"
    precast prove request.json --addr "$address" --out served.bin
    precast verify request.json served.bin --params small
    precast evict wpost-2k --addr "$address"
    kill "$server"
    wait "$server"
}

mkdir -p "$XDG_CACHE_HOME/precast"
compilers=()
for circuit in {porep,snap}-{32g,64g}; do
    compile "$circuit" &
    compilers+=($!)
done

small_commands
daemon
precast equivalence --quick --backends cuda-supraseal --devices 0
bench winning-32g --generate
bench winning-64g --generate

precast params generate wpost-32g --params large "${on_gpu[@]}"
bench wpost-32g --params large --device-memory 24GiB --count 2 --json
precast sample wpost-32g --seed 1 --out window.json
bench wpost-32g --params large --device-memory 7GiB --requests window.json
rm -r large
bench wpost-64g --generate --count 2

for compiler in "${compilers[@]}"; do wait "$compiler"; done
for circuit in {porep,snap}-{32g,64g}; do
    bench "$circuit" --generate --count 2
done

echo "passed in $SECONDS s"
