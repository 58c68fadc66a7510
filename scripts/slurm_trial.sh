#!/usr/bin/env bash
# Start a private one-node SLURM cluster on loopback, and run both ways of using SLURM on it, requeueing
# included. It needs root, Debian's slurm-wlm, munge and iproute2, and streamvit[cluster] on the PATH.
set -euo pipefail

# SLURM's daemons and clients open ports on every interface, so they get a network that has only loopback.
if [[ ${1:-} != --inside ]]; then
    exec unshare --net "$0" --inside
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo # with 127.0.0.1 alone, getaddrinfo takes IPv4 to be absent

scripts=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
chmod 755 "$work"
cd "$work"
daemons=()
finish() {
    local status=$?
    timeout 10 scancel --me || true
    kill "${daemons[@]}" || true
    wait
    if ((status)); then echo "Failed. The logs are in $work." >&2; else rm -r "$work"; fi
}
trap finish EXIT

await() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "Gave up waiting for: $*" >&2; exit 1; }
        sleep 0.2
    done
}
idle() { [[ $(sinfo --noheader --format=%t) == idle ]]; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
has_saved() { compgen -G "$1.partial/streamvit.previous" >/dev/null; }
# SLURM holds a requeued job for two minutes, unless it is told not to.
restart() {
    await eval "[[ \$(squeue --noheader --jobs $1 --format=%T) == PENDING ]]"
    scontrol update "JobId=$1" StartTime=now+3 # any sooner, and slurmd takes it for the run that it just killed
}

node=$(hostname -s)
export SLURM_CONF=$work/slurm.conf
mkdir state spool
cat >"$SLURM_CONF" <<CONF
ClusterName=trial
SlurmctldHost=$node(127.0.0.1)
AuthInfo=socket=$work/munge.socket
StateSaveLocation=$work/state
SlurmdSpoolDir=$work/spool
SlurmctldPidFile=$work/slurmctld.pid
SlurmdPidFile=$work/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
AuthType=auth/munge
NodeName=$node NodeAddr=127.0.0.1 CPUs=2 RealMemory=4096
PartitionName=trial Nodes=$node Default=YES State=UP
CONF
mungekey --create --keyfile munge.key
munged --foreground --key-file "$work/munge.key" --socket "$work/munge.socket" \
    --pid-file "$work/munge.pid" --seed-file "$work/munge.seed" 2>munged.log &
daemons+=($!)
await test -S munge.socket
slurmctld -D 2>slurmctld.log &
daemons+=($!)
slurmd -D 2>slurmd.log &
daemons+=($!)
await idle

model=$scripts/../data/cpg8.json
for seed in 1 2 3 4; do
    streamvit sample "$model" -n 300000 --seed $seed -o s$seed.fa --quiet
done
streamvit batch "$model" s?.fa -o expected --quiet >/dev/null
# Tiny blocks, each saved, make the jobs last long enough to be interrupted.
slowly=(--block-size 200 --checkpoint-every 0)

echo "A job array: SLURM requeues one task, and the other is warned of its time limit."
array=$(sbatch --parsable --array=1-2 "$scripts/slurm_array.sh" "$model" s?.fa -o array "${slowly[@]}")
await has_saved 'array/s[13].bed'
scontrol requeue "${array}_1"
await has_saved 'array/s[24].bed'
scancel --batch --signal=USR1 "${array}_2"
restart "${array}_1"
restart "${array}_2"
await queue_is_empty
grep resuming "slurm-${array}_1.out"
grep resuming "slurm-${array}_2.out"
diff --exclude '.*' expected array

echo "dask-jobqueue: one sequence on two workers, of which SLURM requeues one."
python "$scripts/slurm_jobqueue.py" --jobs 2 --interface lo -- decode "$model" s1.fa -o s1.bed "${slowly[@]}" &
client=$!
await has_saved s1.bed
scontrol requeue "$(squeue --noheader --states=RUNNING --format=%i | sed -n 1p)"
wait $client
cmp expected/s1.bed s1.bed
await queue_is_empty
echo "Both ways gave the expected bytes."
