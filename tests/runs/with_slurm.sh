#!/bin/sh
# Runs a command beside a one-node Slurm on loopback, then stops it.
# Needs root, and Debian's slurmctld, slurmd, slurm-client and munge.
set -eu
root=$(mktemp -d)
chmod 755 "$root"
export SLURM_CONF="$root/slurm.conf"
cat > "$SLURM_CONF" <<CONF
ClusterName=fambench
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=16817
SlurmdPort=16818
SlurmUser=root
AuthInfo=socket=$root/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1,requeue_delay=1
SlurmdParameters=config_overrides
StateSaveLocation=$root/state
SlurmdSpoolDir=$root/spool
SlurmctldPidFile=$root/slurmctld.pid
SlurmdPidFile=$root/slurmd.pid
NodeName=node NodeHostname=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=main Nodes=node Default=YES State=UP
CONF
mungekey --create --keyfile "$root/munge.key"
munged --foreground --force --key-file "$root/munge.key" --socket "$root/munge.socket" \
    --pid-file "$root/munged.pid" --seed-file "$root/munged.seed" > "$root/munged.log" 2>&1 &
daemons=$!
trap 'scancel --me || true; kill $daemons; wait; rm -rf "$root"' EXIT
sleep 1
slurmctld -D > "$root/slurmctld.log" 2>&1 &
daemons="$daemons $!"
slurmd -D -N node > "$root/slurmd.log" 2>&1 &
daemons="$daemons $!"
tries=0
until [ "$(sinfo --noheader --format=%T 2> /dev/null)" = idle ]; do
    tries=$((tries + 1))
    [ $tries -lt 60 ] || { tail "$root"/*.log; exit 1; }
    sleep 1
done
"$@"
