# Hear a talker through a kernel sound card. The first boot installs the service, and loses power.
. ./common.sh
if [ -e /etc/hearwhere ]; then boot=second; else boot=first; fi
modprobe snd-aloop
udevadm settle
while cat $boot.raw; do :; done |
    aplay --quiet -D hw:CARD=Loopback,DEV=1 -t raw -f S32_LE -c 4 -r 48000 --buffer-time 2000000 &

if [ $boot = first ]; then
    edge-localize service install loopback.toml -- --mcap /var/log/hearwhere/
    usermod --append --groups hearwhere robot
fi
await_service
[ -e /dev/snd/hearwhere/0 ]
sleep 10
# A member of the group must be able to read it all.
su robot -c "cat /var/log/hearwhere/*.mcap >/dev/null && sed 's/^/logged /' $log"
for fact in nvpmodel.service:ActiveEnter hearwhere.service:InactiveExit \
    multi-user.target:ActiveEnter hearwhere.service:ActiveEnter; do
    echo "moment $fact $(systemctl show --value --property "${fact#*:}TimestampMonotonic" "${fact%:*}")"
done
[ $boot = first ] || exit 0

# A power cut leaves a cache file empty only at the right moment, so that is made sure of.
truncate --size 0 /var/cache/hearwhere/kernels/*/*resampling*/*/*.nbi
sync
journalctl --boot --no-pager --unit hearwhere
sleep 3
echo "cut the power"
sleep infinity
