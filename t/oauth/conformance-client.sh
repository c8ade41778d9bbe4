#!/bin/sh
# Plays the owner for a scenario of the conformance suite: logs in, calls a tool, and logs in again when told to.
set -eu

url=$1
set -- --redirect-uri http://localhost/callback
field() {
    printf '%s' "${MCP_CONFORMANCE_CONTEXT:-}" | sed -n "s/.*\"$1\":\"\([^\"]*\)\".*/\1/p"
}
case $MCP_CONFORMANCE_SCENARIO in
*/basic-cimd) set -- "$@" --client-id https://conformance-test.local/client-metadata.json ;;
*/pre-registration)
    field client_secret >secret
    set -- "$@" --client-id "$(field client_id)" --client-secret-file secret
    ;;
esac

mkdir -p "$XDG_CONFIG_HOME/anyevent-mcp"
printf '[client suite]\nurl = %s\n' "$url" >"$XDG_CONFIG_HOME/anyevent-mcp/global.ini"
for _ in first second third; do
    BROWSER='curl --silent --location' anyevent-mcp login suite "$@" </dev/null
    if anyevent-mcp tools --url suite && anyevent-mcp call test-tool --url suite; then
        exit 0
    fi
done
exit 1
