# Shared by the scripts beside it, which run as root in the booted system.
log=/var/log/hearwhere/sources.jsonl
trap 'journalctl --boot --no-pager --unit hearwhere' EXIT

await_service() {
    until systemctl --quiet is-active hearwhere; do
        [ "$(systemctl show --value --property NRestarts hearwhere)" = 0 ]
        sleep 2
    done
}
