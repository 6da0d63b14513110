# Starts the script of every page.
shopt -s expand_aliases
set -o pipefail
server=

stop_server() {
    if [ -n "$server" ]; then
        kill "$server"
        wait "$server"
        server=
    fi
}

# `serve` takes the place of the running server, and returns once it is healthy, which is when it greets.
queuebridge() {
    if [ "$1" = serve ]; then
        stop_server
        exec {greeting}< <(exec "$BINARY" "$@")
        server=$!
        read -r -u "$greeting"
    else
        "$BINARY" "$@"
    fi
}

try_config() (
    server=
    printf %s "$1" >queuebridge.toml
    QUEUEBRIDGE_LISTEN=localhost:0 queuebridge serve --store memory --config queuebridge.toml
    stop_server
)

cargo() {
    echo "A test cannot run cargo. Put <!-- not run: REASON --> on the line before the block." >&2
    return 1
}

# A server with shop.yaml, for the pages that do not start their own.
serve_shop() {
    queuebridge serve --test-clock --apply "$ROOT/tests/manual/shop.yaml" \
        --function ship=http://127.0.0.1:9000/ --function triage=http://127.0.0.1:9000/ "$@"
}

# Its event fails at the function `ship`. Sets EVENT_ID.
put_order() {
    EVENT_ID=$(aws events put-events --query 'Entries[0].EventId' --output text \
        --entries '[{"Source": "shop", "DetailType": "order", "Detail": "{\"total\": \"250\"}"}]')
}
