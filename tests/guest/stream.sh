# Listen through a Jetson's 32 KiB buffer for as many seconds as the file `seconds` says.
. ./common.sh
for plugin in fakemic fakemixer; do gcc -O2 -shared -fPIC -DPIC -o $plugin.so $plugin.c -lasound; done
# Where the host keeps systemd from raising LimitRTPRIO, a capability gives the same priority.
if ! prlimit --rtprio=10 true; then
    mkdir -p /run/systemd/system/hearwhere.service.d
    printf '[Service]\nCapabilityBoundingSet=CAP_SYS_NICE\nAmbientCapabilities=CAP_SYS_NICE\n' \
        >/run/systemd/system/hearwhere.service.d/priority.conf
fi
cp asound.conf /etc
edge-localize service install tdm.toml
await_service
echo "pauses $(python3 pauses.py $(($(cat seconds) + 1)))"
ps --user hearwhere --format class,rtprio,nice,rss,cputimes,etimes,comm
edge-localize service remove
sed 's/^/streamed /' $log
